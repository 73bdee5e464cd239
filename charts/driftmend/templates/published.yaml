{{- /*
The settings that a team needs for driftmend explain. They name no other team's namespace or workload, and no URL.
An installation that lists its namespaces publishes them in each of those, and any other in kube-public.
*/}}
{{- $config := include "driftmend.config" . | fromJson }}
{{- /* After helm upgrade --reuse-values, newer values are absent. */}}
{{- if and (ne .Values.mode "none") (ne (toString .Values.publish) "false") $config.revisions.enabled }}
{{- $name := printf "%s.%s" (include "driftmend.name" .) .Release.Namespace }}
{{- $settings := pick $config "revisions" "compat" "namespaceSelector" }}
{{- with $config.restarts }}{{ $_ := set $settings "restarts" (omit . "sharedSources") }}{{ end }}
{{- $narrowed := regexMatch `(^| )--?(n|namespace|only)\b` (join " " .Values.extraArgs) }}
{{- if contains "kubernetes.io/metadata.name" (toString $config.namespaceSelector) }}
  {{- $settings = omit $settings "namespaceSelector" }}
  {{- $narrowed = true }}
{{- end }}
{{- $unnamed := list }}
{{- range empty $config.namespaces | ternary $config.excludeNamespaces list }}
  {{- if regexMatch `^(default|kube-(system|public|node-lease))$|\*` (toString . | base) }}
    {{- $unnamed = append $unnamed . }}
  {{- else }}
    {{- $narrowed = true }}
  {{- end }}
{{- end }}
{{- with $unnamed }}{{ $_ := set $settings "excludeNamespaces" . }}{{ end }}
{{- range $config.namespaces | uniq | default (list "kube-public") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "driftmend.metadata" (dict "root" $ "component" "published" "name" $name "namespace" .) }}
data:
  config: {{ toYaml $settings | quote }}
  stateNamespace: {{ include "driftmend.stateNamespace" $ | quote }}
  narrowed: {{ quote $narrowed }}
{{- end }}
{{- if and .Values.rbac.create (not $config.namespaces) }}
{{- $metadata := include "driftmend.metadata" (dict "root" . "component" "published" "name" $name "namespace" "kube-public") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $metadata }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
{{- end }}
{{- end }}
