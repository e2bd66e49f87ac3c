# The pod is the sandbox: your toolchain's image, the executor as one file, and no secret but the executor's token.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    metadata:
      labels: {superagent/part: executor}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: program
          image: superagent
          args: [machine, file, /opt/superagent/executor.pyz]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: program, mountPath: /opt/superagent}
      containers:
        - name: main
          image: toolchain
          command:
            - python3
            - /opt/superagent/executor.pyz
            - serve
            - --pod
            - --name=$(POD_NAME)
            - --host=$(POD_IP)
            - --port=8100
            # These three are all that can be written, and all but the cache is emptied after each Task.
            - --root=/executor
            - --cache-gb=8
            - --scratch=/tmp
            - --scratch=/dev/shm
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: SUPERAGENT_EXECUTOR_TOKEN
              valueFrom: {secretKeyRef: {name: superagent, key: SUPERAGENT_EXECUTOR_TOKEN}}
          ports: [{name: http, containerPort: 8100}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, failureThreshold: 60}
          # Patient, since a build may take all of the pod's CPU.
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {cpu: "2", memory: 4Gi}
          volumeMounts:
            - {name: program, mountPath: /opt/superagent, readOnly: true}
            - {name: workspaces, mountPath: /executor}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: program, emptyDir: {sizeLimit: 16Mi}}
        - {name: workspaces, emptyDir: {sizeLimit: 20Gi}}
        - {name: tmp, emptyDir: {sizeLimit: 5Gi}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 512Mi}}
