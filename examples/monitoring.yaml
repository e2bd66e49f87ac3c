# Feeds → de-duplicate and cluster → score → topics. A topic that it is unsure of waits for review.
# Put in your own feeds and interests, then: superagent apply examples/monitoring.yaml
projects:
  - name: radar
    notify: api:radar

documents:
  - name: interests
    project: radar
    text: We run Django on PostgreSQL. Security releases and changes that break things matter most.

schedules:
  - name: radar
    project: radar
    cron: 0 8 * * MON-FRI
    workflow: monitoring
    goal: |
      Tell us what is new and matters in these feeds:
      https://www.djangoproject.com/rss/weblog/
      https://www.postgresql.org/news.rss

workflows:
  - name: monitoring
    purpose: Turn feeds into a few topics that are worth our attention.
    role: researcher
    nodes:
      - id: cluster
        goal: >-
          Fetch each feed. Leave out repeats, and what `recall` shows that an earlier run has covered.
          Put the entries that are about one thing into one cluster.
        output:
          type: object
          required: [clusters]
          properties:
            clusters:
              type: array
              maxItems: 30
              items:
                type: object
                required: [title, links]
                properties: {title: {type: string}, links: {type: array, items: {type: string}}}
      - id: score
        after: cluster
        when: cluster.clusters
        goal: >-
          Score each cluster against the document `interests`, from 0 to 1:
          its relevance, and your confidence in that score.
        output:
          type: object
          required: [topics]
          properties:
            topics:
              type: array
              items:
                type: object
                required: [title, links, relevance, confidence]
                properties:
                  relevance: {type: number, minimum: 0, maximum: 1}
                  confidence: {type: number, minimum: 0, maximum: 1}
      - id: topic
        after: score
        each: score.topics
        when: item.relevance >= 0.5
        approve: item.confidence < 0.8
        goal: Read the links of your input. Say in three sentences what happened and what we should do, with a link.
