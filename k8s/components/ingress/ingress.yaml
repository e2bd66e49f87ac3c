# All but /metrics and the probes, which need no token.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: superagent}
spec:
  tls: [{hosts: [from-the-public-url], secretName: superagent-tls}]
  rules:
    - host: from-the-public-url
      http:
        paths:
          - {path: /, pathType: Exact, backend: {service: {name: web, port: {name: http}}}}
          - {path: /admin, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /api, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /executor.pyz, pathType: ImplementationSpecific, backend: {service: {name: web, port: {name: http}}}}
          - {path: /executors, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /flower, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /hooks, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /sso, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
          - {path: /static, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
