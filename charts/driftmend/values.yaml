image:
  # The default is the name in the archive that `task image` writes.
  repository: localhost/driftmend
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., to pin the image.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The body of a config file, as YAML or as text (--set-file config=driftmend.yaml).
# The roles follow from it. With none, annotated workloads are rolled and bundles are audited.
# {{ .Release.Namespace }} stands for the release's namespace. At most 130,000 bytes.
config:

# cronjob, resident (a Deployment, which a broken pod webhook cannot keep from running),
# watch (a Deployment that reacts at once, and may list and watch Secrets),
# or none (hooks and ad hoc runs only).
mode: cronjob
# A cron expression. In resident and watch mode it may also be a pause, such as "@every 10s".
# Empty means "*/5 * * * *", or in watch mode, where it sets the full pass, "@every 10m".
schedule: ""
# In watch mode, 2 keeps one pod at work while the other is drained or killed. They are spread, and get a disruption budget.
replicas: 1
# Lets teams read the settings that driftmend explain needs: from a ConfigMap in each of config.namespaces,
# or else from one in kube-public, whose ConfigMaps any authenticated user may then list.
publish: true
# Runs check, and grants no write. Not in resident or watch mode.
readOnly: false
# driftmend's --timeout. The deadline of each Job follows from it.
timeoutSeconds: 180
# Holds the ledger and the Lease. Empty means the release's namespace.
# Every release that can restart the same workloads must name the same one.
stateNamespace: ""
# More flags for the CronJob or the resident Deployment, such as --fail-on=warning. They do not change the roles.
extraArgs: []

# What notifications and alerts call this cluster.
clusterName: ""
notify:
  # A Secret in the release's namespace that holds the URLs, with a key for each urlEnv under config.notify.
  secretName: ""

cronJob:
  suspend: false
  # Empty means the time zone of kube-controller-manager.
  timeZone: ""
  startingDeadlineSeconds: 240
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
# Retries of any Job after exit 3 (could not observe) or a crash. Exits 1 and 2 are never retried.
backoffLimit: 1

hooks:
  # none, helm, argocd or kapp.
  deployer: none
  # Before a deploy: repairs what needs no restart.
  pre: true
  # After a deploy: repairs, then waits until everything is healthy.
  post: true
  # Makes the pre-hook fail on any fault, and not only on a rejected repair.
  strict: false

metrics:
  # The URL to which each scheduled run pushes. Hooks never push.
  # If it holds a password, set DRIFTMEND_PUSHGATEWAY from a Secret in extraEnv instead.
  pushgateway: ""
  dashboard:
    # Adds a Grafana dashboard, as a ConfigMap labelled grafana_dashboard.
    enabled: false
    labels: {}
  # These two need the Prometheus operator's CRDs.
  podMonitor:
    # For resident and watch mode.
    enabled: false
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Label matchers that pick this installation's series, such as cluster="east".
    selector: ""
    # The label that tells clusters apart, where one Prometheus has several. Alerts keep it.
    clusterLabel: cluster
    # The page to which alerts link. Each adds its own name as the anchor.
    runbookURL: https://github.com/driftmend/driftmend/blob/main/docs/operate.md
    # How long driftmend must be silent, or keep failing, to raise an alert.
    noSuccessMinutes: 30
    # How long a webhook must be broken, or a workload stale, to raise an alert.
    brokenWebhookMinutes: 10
    staleWorkloadHours: 24
    # So many repairs of one object within so many hours raise an alert.
    repeatedRepairs: 3
    repeatedRepairsHours: 6

rbac:
  create: true
serviceAccount:
  create: true
  # Empty means the name of the CronJob. The pre-hook's adds -pre-hook.
  name: ""
  annotations: {}
# Renders the release's namespace, for kubectl, Argo CD and kapp. Helm has --create-namespace.
createNamespace: false
# The name of the CronJob or Deployment. Empty means the release's, with -driftmend if it lacks that word.
fullnameOverride: ""

# On every object and pod.
commonLabels: {}

# The rest apply to every pod, the hooks' too.
podLabels: {}
podAnnotations: {}
# The request fits about 1,000 workloads that opted in. For more, see "Sizing" in docs/performance.md.
resources:
  requests: {cpu: 100m, memory: 80Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
priorityClassName: ""
# No UID is set: the image has one, and OpenShift assigns its own.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
