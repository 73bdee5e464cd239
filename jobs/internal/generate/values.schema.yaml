# The source of the chart's values.schema.json. The generator adds the config's own schema.
$schema: http://json-schema.org/draft-07/schema#
type: object
additionalProperties: false
properties:
  # Helm gives these two to a subchart.
  global: {type: object}
  enabled: &flag {type: boolean}

  image:
    type: object
    additionalProperties: false
    required: [repository, pullPolicy]
    properties:
      repository: {type: string, pattern: "^[a-z0-9.-]+(:[0-9]+/[a-z0-9._-]+|[a-z0-9._-]*)(/[a-z0-9._-]+)*$"}
      # A number is refused, since YAML would turn 1.10 into 1.1.
      tag: {type: string, pattern: "^([A-Za-z0-9_][A-Za-z0-9._-]{0,127})?$"}
      digest: {type: string, pattern: "^(sha256:[0-9a-f]{64})?$"}
      pullPolicy: {enum: [Always, IfNotPresent, Never]}
  imagePullSecrets: &named
    type: array
    items: {type: object, required: [name]}
  mode: {enum: [cronjob, resident, watch, none]}
  schedule: {type: string, pattern: '^(@[a-z]+( [0-9hms]+)?|[^\s=]+( +\S+){4})?$'}
  replicas: {type: integer, minimum: 1, maximum: 2}
  publish: *flag
  readOnly: *flag
  timeoutSeconds: &positive {type: integer, minimum: 1, maximum: 604800}
  stateNamespace: &label {type: string, maxLength: 63, pattern: "^([a-z0-9]([a-z0-9-]*[a-z0-9])?)?$"}
  extraArgs: {type: array, items: {type: string}}
  backoffLimit: &count {type: integer, minimum: 0, maximum: 1000}
  cronJob:
    type: object
    additionalProperties: false
    required: [suspend, startingDeadlineSeconds, successfulJobsHistoryLimit, failedJobsHistoryLimit]
    properties:
      suspend: *flag
      timeZone: &text {type: string}
      # The CronJob controller looks every ten seconds.
      startingDeadlineSeconds: {type: integer, minimum: 10}
      successfulJobsHistoryLimit: *count
      failedJobsHistoryLimit: *count
  clusterName: {type: string, maxLength: 253, pattern: '^[^\x00-\x1f]*$'}
  notify:
    type: object
    additionalProperties: false
    properties:
      secretName: {type: string, maxLength: 253, pattern: "^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$"}
  hooks:
    type: object
    additionalProperties: false
    required: [deployer]
    properties:
      deployer: {enum: [none, helm, argocd, kapp]}
      pre: *flag
      post: *flag
      strict: *flag
  commonLabels: &texts {type: object, additionalProperties: *text}
  metrics:
    type: object
    additionalProperties: false
    required: [podMonitor, prometheusRule]
    properties:
      pushgateway: {type: string, pattern: '^(https?://\S+)?$'}
      podMonitor:
        type: object
        additionalProperties: false
        properties: {enabled: *flag, labels: *texts}
      dashboard:
        type: object
        additionalProperties: false
        properties: {enabled: *flag, labels: *texts}
      prometheusRule:
        type: object
        additionalProperties: false
        required: [noSuccessMinutes, repeatedRepairs, repeatedRepairsHours]
        properties:
          enabled: *flag
          labels: *texts
          selector: *text
          runbookURL: *text
          clusterLabel: {type: string, pattern: "^[A-Za-z_][A-Za-z0-9_]*$"}
          noSuccessMinutes: *positive
          brokenWebhookMinutes: *positive
          staleWorkloadHours: *positive
          repeatedRepairs: {type: integer, minimum: 2}
          repeatedRepairsHours: *positive
  rbac:
    type: object
    additionalProperties: false
    properties: {create: *flag}
  serviceAccount:
    type: object
    additionalProperties: false
    properties:
      create: *flag
      name: {type: string, maxLength: 244, pattern: "^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$"}
      annotations: *texts
  createNamespace: *flag
  fullnameOverride: *label
  podLabels: *texts
  podAnnotations: *texts
  resources: &object {type: object}
  nodeSelector: *texts
  tolerations: {type: array, items: *object}
  affinity: *object
  priorityClassName: *text
  podSecurityContext: *object
  securityContext: *object
  extraEnv: *named
  extraVolumes: *named
  extraVolumeMounts: *named
required: [image, mode, schedule, readOnly, timeoutSeconds, backoffLimit, cronJob, hooks, metrics, rbac, serviceAccount, extraArgs, extraEnv]
