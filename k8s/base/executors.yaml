# A pod serves one Task at a time, so the replicas are the number of Tasks that can use files and commands at once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor-offline
  labels: {superagent/part: executor}
spec:
  replicas: 4
  selector:
    matchLabels: {app: executor-offline}
  template:
    metadata:
      labels: {app: executor-offline}
    spec:
      enableServiceLinks: true
      containers:
        - name: main
          args:
            - --url=http://$(WEB_SERVICE_HOST):8000 # by address: it gets no DNS, which would be a way out
            - --no-network
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor-online
  labels: {superagent/part: executor}
spec:
  replicas: 2
  selector:
    matchLabels: {app: executor-online}
  template:
    metadata:
      labels: {app: executor-online}
    spec:
      enableServiceLinks: false
      containers:
        - name: main
          args:
            - --url=http://web:8000
