# kubectl apply -k deploy, once the secrets exist; docs/deploy.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nodgate

resources:
  - kubernetes/nats.yaml
  - kubernetes/provision.yaml
  - kubernetes/mcp.yaml
  - kubernetes/approver.yaml
  - kubernetes/executor.yaml
  - kubernetes/audit.yaml
  - kubernetes/ingress.yaml

images:
  # Where you pushed the image that deploy/Dockerfile builds.
  - {name: nodgate, newName: images.example.com/nodgate, newTag: v0.1.0}

configMapGenerator:
  - {name: nats-config, files: [nats/nats.conf, nats/accounts.conf]}
  - {name: nodgate-config, files: [nodgate.yaml]}
  - name: nodgate-env
    literals:
      - NODGATE_PUBLIC_URL=https://gate.example.com
      - NODGATE_LISTEN=0.0.0.0:8080
      - NODGATE_METRICS=0.0.0.0:9464
      - NODGATE_NATS=tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222
