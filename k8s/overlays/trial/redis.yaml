apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
  labels: {superagent/part: server}
spec:
  serviceName: redis
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: main
          ports: [{name: server, containerPort: 6379}]
          image: valkey/valkey:8
          args: [valkey-server, --save, "", --requirepass, $(REDIS_PASSWORD)] # emptying it loses nothing
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: superagent, key: REDIS_PASSWORD}}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
