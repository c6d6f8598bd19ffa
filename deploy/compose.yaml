# Three NATS servers and the four services on one machine; docs/deploy.md has the steps.
name: nodgate

x-nats: &nats
  image: nats:2.15-alpine
  working_dir: /etc/nats
  command: [nats-server, -c, nats.conf]
  restart: unless-stopped
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 2s
    retries: 30

x-nats-environment: &nats-environment
  NATS_CLIENTS: 0.0.0.0:4222
  NATS_PEERS: 0.0.0.0:6222
  NATS_MONITOR: 127.0.0.1:8222
  NATS_ROUTES: '["nats://nats-0:6222", "nats://nats-1:6222", "nats://nats-2:6222"]'
  NATS_STORE: /data

x-mounts:
  - &nats-conf ./nats/nats.conf:/etc/nats/nats.conf:ro
  - &nats-accounts ./nats/accounts.conf:/etc/nats/accounts.conf:ro
  - &nats-secrets ./secrets/nats:/etc/nats/secrets:ro
  - &config ./nodgate.yaml:/etc/nodgate/nodgate.yaml:ro

x-environment: &environment
  # Go collects garbage harder as a process nears this.
  GOMEMLIMIT: 900MiB
  NODGATE_LISTEN: 0.0.0.0:8080
  NODGATE_METRICS: 0.0.0.0:9464
  NODGATE_NATS: tls://nats-0:4222,tls://nats-1:4222,tls://nats-2:4222
  NODGATE_PUBLIC_URL: ${NODGATE_PUBLIC_URL:?the https address of your proxy}

x-nodgate: &nodgate
  image: nodgate
  pull_policy: never
  user: ${NODGATE_USER:?the owner of ./secrets, as UID:GID}
  environment: *environment
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # nodgate ends within 30 s of SIGTERM.
  stop_grace_period: 60s
  depends_on:
    provision: {condition: service_completed_successfully}

services:
  nats-0:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-0}
    volumes: [*nats-conf, *nats-accounts, *nats-secrets, "nats-0:/data"]
  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: [*nats-conf, *nats-accounts, *nats-secrets, "nats-1:/data"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: [*nats-conf, *nats-accounts, *nats-secrets, "nats-2:/data"]

  provision:
    <<: *nodgate
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    # This runs at every start, so it must not put an empty store in place of a lost one.
    command: [provision, --existing]
    restart: "no"
    volumes: [*config, "./secrets/provision:/etc/nodgate/keys:ro"]
    depends_on:
      nats-0: {condition: service_healthy}
      nats-1: {condition: service_healthy}
      nats-2: {condition: service_healthy}

  # This starts only when it is named: docker compose run --rm operator keys rotate all --secrets /secrets
  operator:
    <<: *nodgate
    profiles: [operator]
    restart: "no"
    # The lock on the keys is a file beside their directory.
    tmpfs: ["/etc/nodgate:mode=1777"]
    volumes: [*config, "./secrets/operator:/etc/nodgate/keys", "./secrets:/secrets"]

  # Each service mounts its whole directory, so it sees a rotated key's file as soon as that is there.
  mcp:
    <<: *nodgate
    command: [serve, --services, mcp]
    volumes: [*config, "./secrets/mcp:/etc/nodgate/keys:ro"]
    ports: ["127.0.0.1:8081:8080"]
  approver:
    <<: *nodgate
    command: [serve, --services, approver]
    volumes: [*config, "./secrets/approver:/etc/nodgate/keys:ro"]
    env_file: [{path: ./secrets/approver.env, required: false}]
    ports: ["127.0.0.1:8082:8080"]
  audit:
    <<: *nodgate
    command: [serve, --services, audit]
    volumes: [*config, "./secrets/audit:/etc/nodgate/keys:ro"]
    ports: ["127.0.0.1:8083:8080"]
  executor:
    <<: *nodgate
    command: [serve, --services, executor]
    volumes: [*config, "./secrets/executor:/etc/nodgate/keys:ro"]
    env_file: [{path: ./secrets/executor.env, required: false}]
    deploy: {replicas: 2}

volumes:
  nats-0:
  nats-1:
  nats-2:
