{{- if and (gt (int .Values.replicas) 1) (ne .Values.mode "watch") }}
  {{- fail "replicas: more than one needs mode: watch" }}
{{- end }}
{{- if has .Values.mode (list "resident" "watch") }}
{{- if .Values.readOnly }}
  {{- fail "readOnly needs mode: cronjob, since only fix stays resident" }}
{{- end }}
{{- /* After helm upgrade --reuse-values, newer values are absent. */}}
{{- $replicas := int (.Values.replicas | default 1) }}
{{- $fix := eq .Values.mode "watch" | ternary (list "fix" "--watch") (list "fix") }}
{{- $command := concat $fix (list (print "--schedule=" (include "driftmend.schedule" .))) (include "driftmend.scheduledFlags" . | fromJsonArray) }}
apiVersion: apps/v1
kind: Deployment
{{ include "driftmend.metadata" (dict "root" . "component" "resident" "name" (include "driftmend.name" .) "namespace" .Release.Namespace) }}
spec:
  replicas: {{ $replicas }}
  # The old pod stays until the new one runs: it may have to mend the webhook that refuses its successor.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "driftmend.selector" . | nindent 6 }}
      app.kubernetes.io/component: resident
  template:
    {{- include "driftmend.pod" (dict "root" . "component" "resident" "account" (include "driftmend.account" .) "commands" (list $command)) | nindent 4 }}
      {{- if gt $replicas 1 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "driftmend.selector" $ | nindent 14 }}
              app.kubernetes.io/component: resident
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "driftmend.metadata" (dict "root" . "component" "resident" "name" (include "driftmend.name" .) "namespace" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "driftmend.selector" . | nindent 6 }}
      app.kubernetes.io/component: resident
      {{- end }}
{{- end }}
