apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  labels: {superagent/part: platform}
spec:
  backoffLimit: 10
  ttlSecondsAfterFinished: 60 # a Job cannot be changed, so it must be gone before the next release is applied
  template:
    metadata:
      labels: {app: migrate}
    spec:
      restartPolicy: Never
      containers:
        - name: main
          args: [migrate]
          env:
            - name: SUPERAGENT_ADMIN_PASSWORD
              valueFrom: {secretKeyRef: {name: first-admin, key: SUPERAGENT_ADMIN_PASSWORD}}
            - name: SUPERAGENT_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: first-admin, key: SUPERAGENT_ADMIN_TOKEN}}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
