# The process touches this file each second while it is well. A pool whose threads are all busy is well, and so is one
# that waits for Redis. One that has free threads and leaves messages waiting is not.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          startupProbe:
            exec:
              command: [sh, -c, "find /tmp/health -newermt '-15 seconds' | grep -q ."]
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 300 # it may be waiting for the migration
          livenessProbe:
            exec:
              command: [sh, -c, "find /tmp/health -newermt '-15 seconds' | grep -q ."]
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 2
