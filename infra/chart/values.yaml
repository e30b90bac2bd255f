# docs/kubernetes.md explains these. No secret goes here: the chart only names Secrets that you have made.

images:
  # Required: where hutch-replica and hutch-node were pushed, such as registry.example.com/hutch.
  registry: ""
  # The default is the chart's version.
  tag: ""
  # With these, the tag is ignored. A release's chart has them.
  replicaDigest: ""
  nodeDigest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets, each in both namespaces.
  pullSecrets: []

# Required: where people reach the console and the API, such as https://hutch.example.com.
publicURL: ""
# The domain of previews, such as https://example-previews.net. Without it there are none.
previewURL: ""
# The weakest isolation that any sandbox may have.
minTier: hardware-kvm

# Names of Secrets in the release's namespace.
secrets:
  # Has keys.json.
  keys: hutch-keys
  # Has url, for a role that owns nothing, and ca.crt if the URL names /etc/hutch/database/ca.crt.
  database: hutch-database
  # Has url, for the database's owner. Only the migration's Job mounts it.
  databaseOwner: hutch-database-owner
  # Of the type kubernetes.io/tls, for both domains. Leave it empty only with `acme` in replicas.settings.
  tls: [hutch-tls]

# Required: one of these.
store:
  # s3://BUCKET[/PREFIX]
  url: ""
  # A PersistentVolumeClaim that every replica can write.
  claim: ""

replicas:
  count: 2
  # More flags of `hutch serve`, without the dashes in front.
  settings:
    log-format: json
    # It serves until the Service's proxies have stopped sending it connections.
    shutdown-delay: 5s
  # Keys of Secrets, as NAME: {secret, key}. Each is /etc/hutch/secrets/NAME, and a NAME that ends in -file is that setting too.
  secretFiles: {}
  # For an identity in a cloud. The account has no rights in Kubernetes.
  serviceAccountAnnotations: {}
  maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}

nodes:
  # Turn it off if nodes run under systemd.
  enabled: true
  # The default is the release's, with -nodes after it.
  namespace: ""
  createNamespace: true
  runtime: firecracker
  # The hosts' directory that has firecracker and jailer. Leave it empty if the image has them.
  firecrackerDir: /opt/firecracker
  # The hosts' directories for sandboxes' files and the node's identity, and for built-in templates.
  dataDir: /var/lib/hutch/node
  cacheDir: /var/cache/hutch
  # A Secret in the nodes' namespace, with a one-time token under each new host's name.
  joinSecret: hutch-join
  # The default is publicURL.
  joinURL: ""
  # As for replicas, with `hutch node` and Secrets in the nodes' namespace.
  settings:
    log-format: json
  secretFiles: {}
  # With OnDelete, an upgrade replaces a pod only when you delete it, as after draining its node.
  updateStrategy: RollingUpdate
  # How many an upgrade replaces at once.
  maxUnavailable: 1
  # How many must be ready for one to be evicted. It is a number, as a DaemonSet's budget can have no percentage.
  minAvailable: 1
  # The node's own. Sandboxes are outside the pod, and Kubernetes counts nothing of theirs.
  resources:
    requests: {cpu: 500m, memory: 1Gi}
  priorityClassName: system-node-critical
  nodeSelector:
    hutch.dev/node: "true"
  tolerations:
    - {key: hutch.dev/node, operator: Exists}
  podAnnotations: {}

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  # Your controller needs its own for a backend that speaks HTTPS, and for no buffering, cap or idle timeout.
  annotations: {}

podMonitor:
  enabled: false
  labels: {}

# Each list has rules or peers as a NetworkPolicy writes them.
networkPolicy:
  enabled: true
  # Required: the egress rules that reach PostgreSQL.
  database: []
  # The peers that may reach the console and the API. Empty is anyone.
  clients: []
  # The peers that may read /metrics. Empty is nobody.
  monitoring: []
  dns:
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      podSelector: {matchLabels: {k8s-app: kube-dns}}
  # Whether replicas and nodes may reach public addresses. Turn it off if all goes through a proxy.
  internet: true
  # Public ranges that are the cluster's own or its hosts', and so not the internet's.
  ownRanges: []
  # More egress rules: for a private S3, mail server, proxy or collector, nodes outside the cluster, and granted ranges.
  replicaEgress: []
  nodeEgress: []
