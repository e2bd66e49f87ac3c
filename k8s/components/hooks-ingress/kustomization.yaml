apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [ingress.yaml]
replacements:
  - source: {kind: ConfigMap, name: superagent, fieldPath: data.SUPERAGENT_PUBLIC_URL, options: {delimiter: /, index: 2}}
    targets:
      - select: {kind: Ingress, name: hooks}
        fieldPaths: [spec.rules.0.host, spec.tls.0.hosts.0]
