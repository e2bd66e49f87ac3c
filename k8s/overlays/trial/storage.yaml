apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: storage
  labels: {superagent/part: server}
spec:
  serviceName: storage
  selector:
    matchLabels: {app: storage}
  template:
    metadata:
      labels: {app: storage}
    spec:
      containers:
        - name: main
          ports: [{name: server, containerPort: 8333}]
          image: chrislusf/seaweedfs:4.18
          command:
            - weed
            - server
            - -dir=/data
            - -ip=127.0.0.1 # its other parts have no login
            - -ip.bind=127.0.0.1
            - -master.peers=none
            - -master.telemetry=false
            - -master.volumeSizeLimitMB=512
            - -volume.max=32
            - -s3
            - -s3.ip.bind=0.0.0.0
          env:
            - {name: AWS_ACCESS_KEY_ID, value: superagent}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: superagent, key: STORAGE_PASSWORD}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: storage}
spec:
  selector: {app: storage}
  ports: [{port: 8333}]
