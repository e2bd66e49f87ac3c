# Trend scan → research → fact check → score → outline → compliance.
# It stops for a person on the topic's direction, on disputed facts, and for the final review.
# After `superagent apply examples/editorial-team.yaml`, start it on the console's page Workflows.
# It searches the web if you add a provider (docs/guides/tool-servers.md); without one, name pages to begin from in the goal.
projects:
  - name: magazine

documents:
  - name: style-guide
    project: magazine
    text: Write for a busy practitioner. Lead with what changed. Every figure has a numbered citation.
  - name: compliance-rules
    project: magazine
    text: Name no private person. Give no medical, legal or financial advice. Say where a fact is disputed.

roles:
  - name: editor
    purpose: Leads researchers and writers; cannot publish.
    capability: research
    tools: {read: allow, plan: allow, fetch: allow, web_search: allow, write_file: allow, edit_file: allow}

workflows:
  - name: editorial-team
    purpose: Find a story in a field, check it, and outline it.
    role: editor
    input:
      type: object
      required: [field, audience]
      properties:
        field: {type: string, description: "What to look into, such as urban transport."}
        audience: {type: string, description: Who will read it.}
    nodes:
      - id: scan
        role: researcher
        goal: Scan what is being discussed in the field. Propose one topic and an angle, and name those that you passed over.
        output: {type: object, required: [topic, angle]}
        approve: true
      - id: research
        role: researcher
        after: scan
        goal: Find the best sources on the topic, first-hand ones above all, and say how far each can be believed.
        output:
          type: object
          required: [sources]
          properties:
            sources:
              type: array
              minItems: 1
              items:
                type: object
                required: [url, says, credibility]
                properties: {credibility: {enum: [low, medium, high]}}
      - id: facts
        role: researcher
        after: research
        goal: >-
          List the claims that the story rests on. Read the sources yourself, give each claim's evidence,
          and its level of dispute: 0 for none, 1 for details, 2 if credible sources disagree.
          Give each claim as a finding too, with its quote.
        output:
          type: object
          required: [claims]
          properties:
            claims:
              type: array
              minItems: 1
              items:
                type: object
                required: [claim, evidence, dispute]
                properties: {dispute: {type: integer, enum: [0, 1, 2]}}
        approve: facts.claims.dispute >= 2
      - id: score
        role: researcher
        after: [scan, facts]
        goal: Score the story from 1 to 5 on each point of the schema, and say whether it is worth writing.
        output:
          type: object
          required: [audience_value, timeliness, verifiability, differentiation, worth_writing]
          properties:
            audience_value: &score {type: integer, minimum: 1, maximum: 5}
            timeliness: *score
            verifiability: *score
            differentiation: *score
            worth_writing: {type: boolean}
      - id: outline
        role: writer
        after: [scan, research, facts, score]
        when: score.worth_writing
        goal: Write outline.md by the document `style-guide`. Use only checked claims, each with a citation.
      - id: compliance
        role: reviewer
        after: outline
        goal: Check outline.md against the document `compliance-rules`. If it breaks one, say what must change.
        output: {type: object, required: [ok], properties: {ok: {type: boolean}}}
        until: compliance.ok
        back_to: outline
        approve: compliance.ok
