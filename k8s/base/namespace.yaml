apiVersion: v1
kind: Namespace
metadata:
  name: superagent
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# It has no rights in the cluster. It is there to be given a cloud identity for the bucket, which executors lack.
apiVersion: v1
kind: ServiceAccount
metadata: {name: superagent}
automountServiceAccountToken: false
