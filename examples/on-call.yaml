# Alert → logs and metrics → diagnosis → proposed fix, which waits for a person.
# Put in your own repository and MCP servers (docs/guides/tool-servers.md has recipes), then: superagent apply examples/on-call.yaml
projects:
  - name: service
    repo: https://github.com/acme/service.git
    checks: [python3 -B -m unittest]
    notify: api:on-call

channels:
  - {name: alerts, kind: alertmanager, project: service, token: "${ALERTS_TOKEN}"}

# Give each server an account that can only read.
tool_servers:
  - {name: logs, url: "http://logs-mcp:8000/mcp", projects: [service], risks: {"*": read}}
  - {name: metrics, url: "http://metrics-mcp:8000/mcp", projects: [service], risks: {"*": read}}

roles:
  - name: investigator
    purpose: Reads logs, metrics and code; changes nothing.
    tools: {read: allow}

rules:
  - name: pages
    when: {channel: alerts, kind: alert.firing}
    then: start
    workflow: on-call
    instructions: Find the cause of this alert, and propose a fix if it lies in our code.

workflows:
  - name: on-call
    purpose: Diagnose an alert from logs and metrics, and propose a fix.
    nodes:
      - id: logs
        role: investigator
        goal: Find what the logs say around the alert's start. Give each finding with its quote.
        timeout: 600
        retries: 1
      - id: metrics
        role: investigator
        goal: Find which metrics moved around the alert's start, and which moved first. Give each finding with its quote.
        timeout: 600
        retries: 1
      - id: diagnosis
        role: investigator
        after: [logs, metrics]
        goal: Name the likeliest cause, what speaks against it, and what the person on call should do now.
        output: {type: object, required: [in_our_code], properties: {in_our_code: {type: boolean}}}
      - id: fix
        after: diagnosis
        when: diagnosis.in_our_code
        goal: Reproduce the fault in a test, and fix it. Begin your summary with the diagnosis.
        approve: true
