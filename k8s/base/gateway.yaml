# The executors' only way out. It judges each destination by what the Task's Role and Project allow.
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          image: superagent
          args: [gateway, --host, 0.0.0.0, --port, "8200"]
          envFrom:
            - configMapRef: {name: superagent} # for HTTPS_PROXY and NO_PROXY
          env:
            - name: SUPERAGENT_EXECUTOR_TOKEN
              valueFrom: {secretKeyRef: {name: superagent, key: SUPERAGENT_EXECUTOR_TOKEN}}
          ports: [{name: gateway, containerPort: 8200}]
          startupProbe: {tcpSocket: {port: gateway}, periodSeconds: 1, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: gateway}, timeoutSeconds: 10, failureThreshold: 6}
          lifecycle:
            preStop: {sleep: {seconds: 5}} # until every node has taken it out of the Service
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec:
  selector: {app: gateway}
  ports: [{name: gateway, port: 8200, targetPort: gateway}]
