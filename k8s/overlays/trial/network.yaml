apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: servers}
spec:
  podSelector:
    matchLabels: {superagent/part: server}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {superagent/part: platform}}}]
      ports: [{port: 5432}, {port: 6379}, {port: 8333}]
