# Nothing here is secret. Keys are made inside the cluster, and other secrets are named, never given.

image:
  # Build it from the Dockerfile, and push it where your cluster can pull it.
  repository: hyperframes
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The project's files by their path, as `hyperframes deploy values` prints them. They reload with no restart.
project:
  files: {}
  # In base64.
  binaryFiles: {}

# What every service and agent has, unless its own entry says otherwise.
defaults:
  replicas: 1
  # A whole reference, such as example.com/team/pricing:1.4. The image above if empty.
  image: ""
  # `hyperframes serve NAME` if empty.
  command: []
  # NAME: text, or NAME: {secretKeyRef: {name: ..., key: ...}}. Text may use $(NAME) of the second kind.
  env: {}
  envFrom: []
  # An existing account, as for a cloud's workload identity. No pod is given an API token either way.
  serviceAccountName: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  # The only place that it can write to. It is in memory, and counts towards the limit above.
  scratchSize: 256Mi
  # The project's folders that it reads, besides rules/ and workflows/. Adding a file there restarts it.
  folders: []
  volumes: []
  volumeMounts: []
  # TCP ports that it may reach at public addresses.
  internet: []
  # Whatever else it may reach, as NetworkPolicy egress rules. NATS and DNS are always allowed.
  egress: []
  # For agents and the engine. It needs KEDA, and `replicas` is then the least.
  autoscaling:
    enabled: false
    maxReplicas: 10
    # Frames, waiting or in progress, for each replica.
    backlog: 100
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

services:
  router:
    replicas: 2
  # Replicas share out the partitions, so more replicas than partitions add nothing.
  engine:
    replicas: 2
  memory:
    replicas: 2
  auditor:
    resources:
      limits: {memory: 2Gi}
  gateway:
    replicas: 2

# One entry for each agent that runs here, under the name of its contract.
agents:
  finance-agent:
    resources:
      requests: {cpu: 250m, memory: 512Mi}
      limits: {memory: 4Gi}
    scratchSize: 1Gi
  competitive-agent:
    internet: [80, 443]
  report-agent:
    resources:
      requests: {cpu: 250m, memory: 256Mi}
    folders: [templates]
  distribution-agent:
    internet: [443, 465, 587]
  llm-agent:
    folders: [knowledge]
    internet: [443]

# A Job makes a Secret for each identity before an install or upgrade. Helm neither sees nor deletes them.
keys:
  # NAME: Secret, for an identity whose keys you keep yourself. It is only read.
  existingSecrets: {}
  # NAME: 2. Raising a number rotates that identity's signing key.
  generations: {}
  # Ids of keys to refuse from now on.
  revoked: []
  # How long your kubelets may take to show pods a changed Secret or ConfigMap.
  settleSeconds: 120

ledger:
  # Fixed at the first install.
  partitions: 4
  # A bound in bytes on each stream, or -1. A full stream refuses new frames and drops none.
  streamMaxBytes: -1
  # Such as 90d, after which payloads are erased. They are kept if empty.
  retention: ""

# The auditor's index is rebuilt from the ledger at each start, unless it has a volume.
auditor:
  persistence:
    enabled: false
    size: 10Gi
    storageClass: ""

gateway:
  # Whether an admin may publish rules and workflows from the console. Turn it off under GitOps.
  publishing: true
  # Where the console's links to Grafana go.
  grafanaUrl: ""
  oidc:
    issuer: ""
    audience: ""
    clientId: ""
  service:
    type: ClusterIP
    annotations: {}
  # Who may connect, as NetworkPolicy peers. Anyone if empty; every call needs a token.
  allowFrom: []

ingress:
  enabled: false
  className: ""
  host: ""
  # The Secret with the host's certificate. The controller's default one serves if empty.
  tlsSecret: ""
  annotations: {}

nats:
  image: nats:2.10.27-alpine
  # 1, 3 or 5. Each stream has as many copies, up to three.
  replicas: 3
  # Each server's volume. At nine tenths full, new frames are refused and none is dropped.
  storage: {size: 20Gi, storageClass: ""}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
  nodeSelector: {}
  tolerations: []
  # Senders and agents that run outside this release, as NetworkPolicy peers.
  allowFrom: []
  # With a URL here, the chart runs no NATS.
  external:
    # Such as tls://one:4222,tls://two:4222
    url: ""
    streamReplicas: 3
    # A Secret with NAME.creds for every identity, provisioner too. If empty, each logs in with its nkey.
    credentialsSecret: ""
    # A Secret with ca.crt and, for a client certificate, tls.crt and tls.key.
    tlsSecret: ""
    clientCertificate: false
    # host:8222, for autoscaling.
    monitoringEndpoint: ""
    # Where it is, as NetworkPolicy egress rules.
    egress: []

redis:
  image: redis:7.4.11-alpine
  storage: {size: 5Gi, storageClass: ""}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  # Past this it refuses writes. Keep it to half the limit, since rewriting its log can double its memory.
  maxMemory: 1gb
  nodeSelector: {}
  tolerations: []
  # With a URL here, the chart runs no Redis.
  external:
    # redis://host:6379, redis+sentinel://one:26379,two:26379/primary or redis+cluster://one:6379,two:6379.
    # `rediss` in place of `redis` turns on TLS.
    url: ""
    # A Secret with the passwords of the users `engine` and `memory`, under those names, and `sentinel` if the
    # Sentinels ask for one. If empty, the generated ones are used.
    passwordSecret: ""
    # A Secret with ca.crt.
    tlsSecret: ""
    # Where it is, as NetworkPolicy egress rules.
    egress: []

networkPolicy:
  enabled: true
  # The cluster's DNS servers.
  dns:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: kube-system}
  # Who may read metrics: Prometheus and KEDA.
  monitoring:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [monitoring, keda]}

tracing:
  # An OTLP/HTTP collector, such as http://tempo.monitoring:4318. The router and the engine send everyone's spans.
  endpoint: ""
  egress:
    - to: [{namespaceSelector: {}}]
      ports: [{port: 4318}]

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: {enabled: false, interval: 15s}
  alerts: {enabled: false}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboards: {enabled: false}
  # Put on all three, for whatever selects them.
  labels: {}
