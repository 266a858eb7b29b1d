# HyperFrames on one machine, with Tempo, Prometheus and Grafana. See docs/deployment.md.
#
#   HYPERFRAMES_PROJECT=/path/to/project docker compose up --detach --wait
#   docker compose exec gateway hyperframes token "$USER" --role admin
name: hyperframes

x-confined: &confined
  user: "10001:10001"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: {driver: local}
  depends_on: &after-keys
    keys: {condition: service_completed_successfully}

x-settings: &settings
  HYPERFRAMES_PROJECT: /run/hyperframes/shared/project
  HYPERFRAMES_TRUST_FILE: /run/hyperframes/shared/trust.json
  HYPERFRAMES_SECRETS: /run/hyperframes/secrets
  HYPERFRAMES_NATS_URL: nats://nats:4222
  HYPERFRAMES_HOST: 0.0.0.0
  HYPERFRAMES_OPS_PORT: "9464"
  # Every volume is on one disk, so this one shows when the servers are about to run out of room.
  HYPERFRAMES_SERVER_DISK: /run/hyperframes/shared
  HYPERFRAMES_SCRATCH: /tmp

x-tracing: &tracing
  OTEL_EXPORTER_OTLP_ENDPOINT: http://tempo:4318

x-redis: &redis
  HYPERFRAMES_REDIS_URL: redis://redis:6379

# Prometheus finds every process by this alias.
x-on-the-bus: &on-the-bus
  bus: {aliases: [hyperframes]}

x-shared: &shared shared:/run/hyperframes/shared:ro

x-node: &node
  <<: *confined
  image: hyperframes:0.1.0
  # The `keys` service builds it.
  pull_policy: never
  init: true
  working_dir: /run/hyperframes/shared/project
  environment: *settings
  networks: *on-the-bus
  tmpfs: ["/tmp:size=1g,mode=1777"]
  stop_grace_period: 30s
  depends_on:
    <<: *after-keys
    streams: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
    interval: 15s
    start_period: 10m
    start_interval: 2s

x-node-with-internet: &node-with-internet
  <<: *node
  networks: {<<: *on-the-bus, outside: {}}

services:
  # Runs at each `up`, and is the only one to see the project's folder or another's keys. It starts as root, since
  # new volumes are root's.
  keys:
    <<: *confined
    image: hyperframes:0.1.0
    build: .
    pull_policy: never
    command: [hyperframes, deploy, volumes, /volumes]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE, SETUID, SETGID]
    network_mode: none
    restart: "no"
    depends_on: {}
    environment: {HYPERFRAMES_PROJECT: /project}
    volumes:
      - {type: bind, source: "${HYPERFRAMES_PROJECT:-.}", target: /project, read_only: true}
      - keys:/volumes/keys
      - shared:/volumes/shared
      - nats-config:/volumes/nats
      - redis-config:/volumes/redis
      - grafana-config:/volumes/grafana
      - nats-data:/volumes/data/nats
      - redis-data:/volumes/data/redis
      - auditor-data:/volumes/data/auditor
      - tempo-data:/volumes/data/tempo
      - provisioner-keys:/volumes/keys/provisioner
      - router-keys:/volumes/keys/router
      - engine-keys:/volumes/keys/engine
      - memory-keys:/volumes/keys/memory
      - auditor-keys:/volumes/keys/auditor
      - gateway-keys:/volumes/keys/gateway
      - finance-agent-keys:/volumes/keys/finance-agent
      - competitive-agent-keys:/volumes/keys/competitive-agent
      - report-agent-keys:/volumes/keys/report-agent
      - distribution-agent-keys:/volumes/keys/distribution-agent
      - llm-agent-keys:/volumes/keys/llm-agent

  streams:
    <<: *confined
    image: hyperframes:0.1.0
    pull_policy: never
    command: [hyperframes, deploy, streams]
    restart: "no"
    environment: *settings
    networks: [bus]
    depends_on:
      <<: *after-keys
      nats: {condition: service_started}
    volumes: [*shared, "provisioner-keys:/run/hyperframes/secrets:ro"]

  nats:
    <<: *confined
    image: nats:2.10.27-alpine
    entrypoint: [sh, /opt/nats.sh, /etc/nats/generated/accounts.conf, --config, /etc/nats/nats.conf]
    # Left alone, the limit is a share of what is free at each start, so a restart could find a half-full disk full.
    environment: {LEDGER_SIZE: "${HYPERFRAMES_LEDGER_SIZE:-20GB}"}
    networks: [bus]
    stop_grace_period: 30s
    volumes:
      - ./deploy/helm/scripts/nats.sh:/opt/nats.sh:ro
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats-config:/etc/nats/generated:ro
      - nats-data:/data

  redis:
    <<: *confined
    image: redis:7.4.11-alpine
    entrypoint: [redis-server, /etc/redis/redis.conf, --dir, /data, --bind, 0.0.0.0, --protected-mode, "no"]
    networks: [state]
    volumes: ["redis-config:/etc/redis:ro", "redis-data:/data"]

  router:
    <<: *node
    command: [hyperframes, serve, router]
    environment: {<<: [*settings, *tracing]}
    networks: {<<: *on-the-bus, telemetry: {}}
    volumes: [*shared, "router-keys:/run/hyperframes/secrets:ro"]

  engine:
    <<: *node
    command: [hyperframes, serve, engine]
    environment: {<<: [*settings, *redis, *tracing]}
    networks: {<<: *on-the-bus, state: {}, telemetry: {}}
    volumes: [*shared, "engine-keys:/run/hyperframes/secrets:ro"]

  memory:
    <<: *node
    command: [hyperframes, serve, memory]
    environment: {<<: [*settings, *redis]}
    networks: {<<: *on-the-bus, state: {}}
    volumes: [*shared, "memory-keys:/run/hyperframes/secrets:ro"]

  auditor:
    <<: *node
    command: [hyperframes, serve, auditor]
    environment: {<<: *settings, HYPERFRAMES_DATA: /var/lib/hyperframes}
    volumes: [*shared, "auditor-keys:/run/hyperframes/secrets:ro", "auditor-data:/var/lib/hyperframes"]

  gateway:
    <<: *node
    command: [hyperframes, serve, gateway]
    environment:
      <<: *settings
      HYPERFRAMES_PORT: "8080"
      HYPERFRAMES_GRPC_PORT: "9090"
      HYPERFRAMES_GRAFANA_URL: http://127.0.0.1:${GRAFANA_PORT:-3000}
    networks: {<<: *on-the-bus, front: {}}
    ports: ["127.0.0.1:${HYPERFRAMES_PORT:-8080}:8080", "127.0.0.1:${HYPERFRAMES_GRPC_PORT:-9090}:9090"]
    volumes: [*shared, "gateway-keys:/run/hyperframes/secrets:ro"]

  finance-agent:
    <<: *node-with-internet
    command: [hyperframes, serve, finance-agent]
    volumes: [*shared, "finance-agent-keys:/run/hyperframes/secrets:ro"]

  competitive-agent:
    <<: *node-with-internet
    command: [hyperframes, serve, competitive-agent]
    volumes: [*shared, "competitive-agent-keys:/run/hyperframes/secrets:ro"]

  report-agent:
    <<: *node
    command: [hyperframes, serve, report-agent]
    volumes: [*shared, "report-agent-keys:/run/hyperframes/secrets:ro"]

  distribution-agent:
    <<: *node-with-internet
    command: [hyperframes, serve, distribution-agent]
    volumes: [*shared, "distribution-agent-keys:/run/hyperframes/secrets:ro"]

  llm-agent:
    <<: *node-with-internet
    command: [hyperframes, serve, llm-agent]
    volumes: [*shared, "llm-agent-keys:/run/hyperframes/secrets:ro"]

  tempo:
    <<: *confined
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/etc/tempo.yaml]
    networks: [telemetry]
    tmpfs: [/tmp]
    volumes: ["./deploy/grafana/tempo.yaml:/etc/tempo.yaml:ro", "tempo-data:/var/tempo"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.13.1
    user: nobody
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --enable-feature=exemplar-storage
      # It shares a network with the agents in order to scrape them, but answers only on the other one.
      - --web.listen-address=prometheus.telemetry:9090
    networks:
      bus: {}
      telemetry: {aliases: [prometheus.telemetry]}
    volumes:
      - ./deploy/grafana/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./deploy/helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus-data:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:13.1.0
    # Its folders belong to the root group.
    user: "10001:0"
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/grafana/admin.password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_LOG_MODE: console
    networks: [telemetry, front]
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/helm/files/dashboards:/etc/grafana/dashboards:ro
      - grafana-config:/run/grafana:ro
      - grafana-data:/var/lib/grafana

networks:
  bus: {internal: true}
  state: {internal: true}
  telemetry: {internal: true}
  outside: {}
  front: {}

volumes:
  keys: {}
  shared: {}
  nats-config: {}
  redis-config: {}
  grafana-config: {}
  nats-data: {}
  redis-data: {}
  auditor-data: {}
  tempo-data: {}
  prometheus-data: {}
  grafana-data: {}
  provisioner-keys: {}
  router-keys: {}
  engine-keys: {}
  memory-keys: {}
  auditor-keys: {}
  gateway-keys: {}
  finance-agent-keys: {}
  competitive-agent-keys: {}
  report-agent-keys: {}
  distribution-agent-keys: {}
  llm-agent-keys: {}
