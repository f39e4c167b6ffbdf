image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: ""
  tag: ""  # Default: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: []

# Where skills come from.
registry: ""
# The publishers to trust: a name for each public key in PEM.
trustedKeys: {}
# Each `name[@range]` to install as a pod starts. Those in `routes` and `dedicated` need no entry.
skills: []
# Approves the hosts, secrets, paths and packages that those skills ask for. Without it, one that asks is not installed.
approvePermissions: false
# The route table's `skills`. Pods follow a change without restarting, as they do for `limits`.
routes: {}
limits: {}

# A Deployment of its own for each heavy skill. It takes `replicas`, `resources`, `autoscaling`, `nodeSelector`,
# `tolerations` and `storage` as below:
#   ocr: {skill: ocr, version: 2.0.0, resources: {limits: {memory: 8Gi}}}
dedicated: {}

# More than one replica needs `redis`, and `files` if callers upload any.
replicas: 1
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70
maxUnavailable: 1
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}
# What idle warm cells may use of that.
warmMemory: 512MiB
# For installed skills, their packages, uploads and the audit log. All of it ends with the pod.
storage: 10Gi
drainSeconds: 25
nodeSelector: {}
tolerations: []
podAnnotations: {}

redis:
  # A Secret with the redis:// or rediss:// URL under `key`.
  secret: ""
  key: url
# s3://BUCKET/PREFIX
files: ""

# Names of Secrets that you create.
secrets:
  # SKILLCELL_TOKEN and SKILLCELL_PEER_TOKEN. Default: the chart makes up both, and keeps them across upgrades.
  gateway: ""
  # More variables: AWS_*, SKILLCELL_REGISTRY_TOKEN, SKILLCELL_WEBHOOK_URL, OTEL_EXPORTER_OTLP_HEADERS.
  env: ""
  # `tokens.json`, as `skillcell token create --tokens` writes it.
  tokens: ""
  # A key for each secret that skills may be granted.
  skills: ""

# Where clients reach it from outside the cluster. The Service's own names are always accepted.
publicUrls: []
clusterDomain: cluster.local
# More flags for `serve`, such as `--jwt-issuer`, and more variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
args: []
env: {}

# A container that prints the audit log, for the cluster's log collector to keep.
printAudit: true

networkPolicy:
  enabled: true
  # Who may connect, besides the pods of this namespace: an ingress controller, Prometheus, agents.
  from: []
  # Rules besides DNS, this namespace, and ports 80 and 443 of public addresses.
  egress: []

podMonitor:
  # For the Prometheus Operator: a Secret with a `token` that holds the scope `metrics`.
  tokenSecret: ""
  labels: {}
