apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: nothing-comes-in}
spec:
  podSelector: {}
  policyTypes: [Ingress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: web}
spec:
  podSelector:
    matchLabels: {app: web}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: flower}
spec:
  podSelector:
    matchLabels: {app: flower}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: web}}}]
      ports: [{port: 5555}]
---
# Workers call an executor, and all that it sends goes through the gateway, its reports to web too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: executors}
spec:
  podSelector:
    matchLabels: {superagent/part: executor}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{podSelector: {matchLabels: {superagent/calls-executors: "true"}}}]
      ports: [{port: 8100}]
  egress:
    - to: [{podSelector: {matchLabels: {app: gateway}}}]
      ports: [{port: 8200}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: gateway}
spec:
  podSelector:
    matchLabels: {app: gateway}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {superagent/part: executor}}}]
      ports: [{port: 8200}]
