apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: nodgate}
spec:
  tls: [{hosts: [gate.example.com], secretName: nodgate-tls}]
  rules:
    - host: gate.example.com
      http:
        paths:
          - {path: /mcp, pathType: Prefix, backend: {service: {name: mcp, port: {name: http}}}}
          - {path: /.well-known/oauth-protected-resource, pathType: ImplementationSpecific, backend: {service: {name: mcp, port: {name: http}}}}
          - {path: /v1/audit, pathType: Prefix, backend: {service: {name: audit, port: {name: http}}}}
          - {path: /, pathType: Prefix, backend: {service: {name: approver, port: {name: http}}}}
