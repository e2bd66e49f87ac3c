apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels: {superagent/part: server}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      containers:
        - name: main
          ports: [{name: server, containerPort: 5432}]
          image: postgres:18
          args: [-c, max_connections=200]
          env:
            - {name: POSTGRES_USER, value: superagent}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: superagent, key: POSTGRES_PASSWORD}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec:
  selector: {app: postgres}
  ports: [{port: 5432}]
