{{/*
The one pod template. Takes root, component, account, and commands: lists of
arguments, which run one after the other.
*/}}
{{- define "driftmend.pod" -}}
{{- $values := .root.Values -}}
{{- /* A mesh's sidecar would keep a Job alive, and stand between us and the certificates that pods serve. */ -}}
{{- $labels := dict "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled" -}}
{{- $annotations := dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" -}}
metadata:
  labels:
    {{- include "driftmend.labels" (dict "root" .root "component" .component "more" (merge dict $values.podLabels $labels)) | nindent 4 }}
  annotations:
    {{- merge dict $values.podAnnotations $annotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ quote .account }}
  automountServiceAccountToken: true
  {{- /* A Service could set DRIFTMEND_ variables, which read as flags. */}}
  enableServiceLinks: false
  restartPolicy: {{ eq .component "resident" | ternary "Always" "Never" }}
  {{- range $field, $value := dict "imagePullSecrets" $values.imagePullSecrets "securityContext" $values.podSecurityContext
    "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "affinity" $values.affinity
    "priorityClassName" $values.priorityClassName "volumes" $values.extraVolumes }}
  {{- if $value }}
  {{- dict $field $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- with initial .commands }}
  initContainers:
    {{- range . }}
    {{- include "driftmend.container" (dict "root" $.root "component" $.component "name" (first .) "args" .) | nindent 4 }}
    {{- end }}
  {{- end }}
  containers:
    {{- include "driftmend.container" (dict "root" .root "component" .component "name" "driftmend" "args" (last .commands)) | nindent 4 }}
      {{- if eq .component "resident" }}
      ports:
        - {name: http, containerPort: 8080}
      readinessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 20
        timeoutSeconds: 5
      {{- end }}
{{- end -}}

{{/* Takes root, component, name and args. */}}
{{- define "driftmend.container" -}}
{{- $values := .root.Values -}}
{{- $image := printf "%s:%s" $values.image.repository (toString ($values.image.tag | default .root.Chart.AppVersion)) -}}
- name: {{ .name }}
  image: {{ compact (list $image $values.image.digest) | join "@" | quote }}
  imagePullPolicy: {{ $values.image.pullPolicy }}
  args:
    {{- concat .args (list (printf "--timeout=%ds" (int $values.timeoutSeconds)) (print "--state-namespace=" (include "driftmend.stateNamespace" .root))) | toYaml | nindent 4 }}
  {{- $env := list }}
  {{- $given := list }}
  {{- range $values.extraEnv }}
    {{- $given = append $given .name }}
    {{- /* A lenient hook's push would count as a success. */}}
    {{- if not (and (hasSuffix "-hook" $.component) (eq .name "DRIFTMEND_PUSHGATEWAY")) }}{{ $env = append $env . }}{{ end }}
  {{- end }}
  {{- $env = concat (include "driftmend.notifyEnv" . | fromJsonArray) $env }}
  {{- if and (eq .component "resident") $values.stateNamespace }}
    {{- /* kubectl exec has the pod's variables, and not its arguments. */}}
    {{- $env = append $env (dict "name" "DRIFTMEND_STATE_NAMESPACE" "value" $values.stateNamespace) }}
  {{- end }}
  {{- if and (($values.resources).limits).memory (not (has "GOMEMLIMIT" $given)) }}
    {{- /* Near its limit, the process then collects garbage harder, and is not killed for that. */}}
    {{- $env = append $env (dict "name" "GOMEMLIMIT" "valueFrom" (dict "resourceFieldRef" (dict "resource" "limits.memory" "divisor" "1"))) }}
  {{- end }}
  {{- with include "driftmend.configText" .root }}
  {{- $env = prepend $env (dict "name" "DRIFTMEND_CONFIG_YAML" "value" (include "driftmend.literal" .)) }}
  {{- end }}
  terminationMessagePolicy: FallbackToLogsOnError
  {{- range $field, $value := dict "env" $env "resources" $values.resources "securityContext" $values.securityContext "volumeMounts" $values.extraVolumeMounts }}
  {{- if $value }}
  {{- dict $field $value | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end -}}

{{/* The variables that config.notify calls for, as JSON. Takes root and component. */}}
{{- define "driftmend.notifyEnv" -}}
{{- $values := .root.Values -}}
{{- $destinations := (include "driftmend.config" .root | fromJson).notify -}}
{{- /* After helm upgrade --reuse-values, newer values are absent. */ -}}
{{- $secret := ($values.notify | default dict).secretName -}}
{{- if and $secret (not $destinations) -}}
  {{- fail "notify.secretName: nothing reads it; list the destinations under config.notify" -}}
{{- else if and $secret $values.readOnly -}}
  {{- fail "notify.secretName: only fix notifies, since it must record what it has told, and readOnly runs check" -}}
{{- end -}}
{{- $env := list -}}
{{- if and $destinations (hasSuffix "-hook" .component) -}}
  {{- /* A hook sees the middle of a deploy, and its deployer reports the outcome. */ -}}
  {{- $env = list (dict "name" "DRIFTMEND_NO_NOTIFY" "value" "true") -}}
{{- else if $destinations -}}
  {{- with $values.clusterName -}}
    {{- $env = append $env (dict "name" "DRIFTMEND_CLUSTER_NAME" "value" (include "driftmend.literal" .)) -}}
  {{- end -}}
  {{- $given := list -}}
  {{- range $values.extraEnv }}{{ $given = append $given .name }}{{ end -}}
  {{- range $destinations -}}
    {{- $name := .urlEnv | required "config: an entry of notify has no urlEnv" | toString -}}
    {{- if not (regexMatch "^[A-Za-z][A-Za-z0-9_]*$" $name) -}}
      {{- fail "config: a urlEnv under notify is not the name of a variable; the URL itself belongs in the Secret that notify.secretName names" -}}
    {{- end -}}
    {{- /* Optional, or a Secret that has gone would keep the pod from starting, and so stop every repair. */ -}}
    {{- if and $secret (not (has $name $given)) -}}
      {{- $env = append $env (dict "name" $name "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" $name "optional" true))) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toJson $env -}}
{{- end -}}

{{/* The spec of every Job. Takes what driftmend.pod takes. */}}
{{- define "driftmend.job" -}}
{{- $values := .root.Values -}}
backoffLimit: {{ int $values.backoffLimit }}
{{- /* Each attempt can reach its own timeout and report, with a minute more for its pod to start. */}}
activeDeadlineSeconds: {{ mul (add1 $values.backoffLimit) (add 60 (mul (len .commands) $values.timeoutSeconds)) }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    - action: FailJob
      onExitCodes: {operator: In, values: [1, 2]}
template:
  {{- include "driftmend.pod" . | nindent 2 }}
{{- end -}}

{{/* The flags of a scheduled run, as JSON. */}}
{{- define "driftmend.scheduledFlags" -}}
{{- $flags := .Values.extraArgs -}}
{{- with .Values.metrics.pushgateway -}}
  {{- $flags = prepend $flags (print "--pushgateway=" (include "driftmend.literal" .)) -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}
