apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: database}
spec:
  secretTargetRef: [{parameter: connection, name: superagent, key: DATABASE_URL}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker-code}
spec:
  scaleTargetRef: {name: worker-code}
  minReplicaCount: 2
  maxReplicaCount: 10
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        targetQueryValue: "200"
        query: >-
          SELECT count(*) FROM tasks_task task JOIN tasks_role role ON role.id = task.role_id
          WHERE task.ended_at IS NULL AND role.capability IN ('code', 'research') AND task.status IN ('pending', 'running')
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: executor}
spec:
  scaleTargetRef: {name: executor}
  minReplicaCount: 1
  maxReplicaCount: 50
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 1800} # the pod that goes may be a busy one
  triggers:
    - type: postgresql
      authenticationRef: {name: database}
      metadata:
        targetQueryValue: "1"
        query: >-
          SELECT count(*) FROM tasks_task task
          WHERE task.ended_at IS NULL AND task.machine_id IS NULL
          AND (task.status IN ('pending', 'running') OR task.waiting_for IN ('machine', 'command')
          OR task.id IN (SELECT serves FROM tasks_executor WHERE name = task.executor_id))
