# Webhooks alone. Each channel checks its sender's signature.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: hooks}
spec:
  tls: [{hosts: [from-the-public-url], secretName: superagent-tls}]
  rules:
    - host: from-the-public-url
      http:
        paths:
          - {path: /hooks, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
