# A pod serves one Task at a time, so the replicas are the number of Tasks that can use files and commands at once.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: executor
  labels: {superagent/part: executor}
spec:
  replicas: 6
  selector:
    matchLabels: {app: executor}
  template:
    metadata:
      labels: {app: executor}
    spec:
      enableServiceLinks: true
      containers:
        - name: main
          args:
            - --url=http://web:8000
            - --gateway=$(GATEWAY_SERVICE_HOST):8200 # by address: it gets no DNS, which would be a way out
