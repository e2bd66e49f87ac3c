# What the three servers have in common.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: any}
spec:
  template:
    metadata:
      labels: {superagent/part: server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch # PostgreSQL refuses a data folder that its group can write
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          readinessProbe: {tcpSocket: {port: server}, periodSeconds: 2}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
