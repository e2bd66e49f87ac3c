# Needs KEDA, which must be able to reach the database.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaling.yaml]
patches:
  - target: {kind: Deployment, name: "worker-code|executor"}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]' # or each apply would undo the scaling
configurations: [references.yaml]
