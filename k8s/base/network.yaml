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
# Workers call an executor, and it reports to web. For the offline pool, that is all.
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
    - to: [{podSelector: {matchLabels: {app: web}}}]
      ports: [{port: 8000}]
---
# The web, at public addresses only: not the cluster, your private network or the cloud's metadata service.
# The ports keep it from a database or a broker that has a public address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: executor-online}
spec:
  podSelector:
    matchLabels: {app: executor-online}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: {k8s-app: kube-dns}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 168.63.129.16/32, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 80}, {port: 443}]
