{{- if (.Values.metrics.dashboard).enabled }}
{{- $labels := merge dict (.Values.metrics.dashboard.labels | default dict) (dict "grafana_dashboard" "1") }}
apiVersion: v1
kind: ConfigMap
{{ include "driftmend.metadata" (dict "root" . "name" (print (include "driftmend.name" .) "-dashboard") "namespace" .Release.Namespace "more" $labels) }}
data:
  {{- $cluster := .Values.metrics.prometheusRule.clusterLabel | default "cluster" }}
  driftmend.json: {{ .Files.Get "dashboard.yaml" | replace "CLUSTER_LABEL" $cluster | fromYaml | toJson | quote }}
{{- end }}
