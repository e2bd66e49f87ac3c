# Issue → plan → parallel changes → review → pull request.
# Put in your own repository and checks, then: superagent apply examples/software-team.yaml
projects:
  - name: shop
    repo: https://github.com/acme/shop.git
    checks: [python3 -B -m unittest]

channels:
  - name: github
    kind: github
    project: shop
    api_url: https://api.github.com
    repos: [acme/shop]
    secret: ${GITHUB_WEBHOOK_SECRET}
    token: ${GITHUB_TOKEN}

rules:
  - name: new-issues
    when: {channel: github, kind: issues.opened}
    then: start
    workflow: software-team

workflows:
  - name: software-team
    purpose: Make a change that has several parts, and have it reviewed.
    nodes:
      - id: plan
        role: reviewer
        goal: >-
          Read the issue and the code. Split the work into as few parts as can be made at the same time,
          each of which passes the checks alone and touches other files than the rest.
        output:
          type: object
          required: [parts]
          properties:
            parts: {type: array, minItems: 1, maxItems: 8, items: {type: string}}
      - id: change
        after: plan
        each: plan.parts
        goal: Make the part that your input describes, with its tests.
      - id: review
        role: reviewer
        after: change
        goal: >-
          Review the merged change against the issue. If it falls short, say what must change.
          Otherwise write your summary as the description of its pull request.
        output: {type: object, required: [ok], properties: {ok: {type: boolean}}}
        until: review.ok
        back_to: change
