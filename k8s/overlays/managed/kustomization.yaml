# For a PostgreSQL, a Redis and a bucket that you run elsewhere. `scripts/new-secrets` writes the two .env files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: superagent
resources: [../../base]
components:
  - ../../components/ingress # or hooks-ingress
  # - ../../components/autoscaling
images:
  - {name: superagent, newName: registry.example.org/superagent, newTag: 0.1.0}
  - {name: toolchain, newName: python, newTag: 3.13-trixie}
configMapGenerator:
  - name: superagent
    literals:
      - SUPERAGENT_PUBLIC_URL=https://superagent.example.org
      - SUPERAGENT_LOG_FORMAT=json
secretGenerator:
  - {name: superagent, envs: [secrets.env]}
  - {name: first-admin, envs: [admin.env]}
