# The Secret's name ends in a hash of its content, which Kustomize must write here too.
nameReference:
  - kind: Secret
    fieldSpecs: [{kind: TriggerAuthentication, path: spec/secretTargetRef/name}]
