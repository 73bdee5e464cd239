{{/* The twin of checks/apiready/needs.go, which gives the reason for each permission. */}}
{{- define "driftmend.needs.api-ready" }}
{{- range .config.apis }}
  {{- $name := .apiService | required "config: an entry of apis has no apiService" | toString | base }}
- {verbs: [get], resources: [apiservices.apiregistration.k8s.io], name: {{ quote $name }}}
  {{- include "driftmend.needs.holderEvents" . }}
  {{- with .workload }}
    {{- $workload := include "driftmend.reference" (list . "NAMESPACE/KIND/NAME" $.kinds.workload) | fromJson }}
    {{- include "driftmend.needs.follow" $workload }}
  {{- end }}
{{- end }}

{{- range .config.webhooks }}
  {{- $target := .target | required "config: an entry of webhooks has no target" }}
  {{- $target = include "driftmend.reference" (list $target "KIND/NAME" $.kinds.holder) | fromJson }}
  {{- include "driftmend.needs.get" $target }}
  {{- include "driftmend.needs.holderEvents" . }}

  {{- $namespaces := $.searched }}
  {{- with .workload }}
    {{- $workload := include "driftmend.reference" (list . "NAMESPACE/KIND/NAME" $.kinds.workload) | fromJson }}
    {{- include "driftmend.needs.follow" $workload }}
    {{- $namespaces = list $workload.namespace }}
  {{- end }}
  {{- range $namespaces }}
    {{- include "driftmend.needs.endpoints" . }}
- {verbs: [get], resources: [services/proxy], namespace: {{ quote . }}}
  {{- end }}

  {{- if (.probe).resource }}
    {{- include "driftmend.needs.api-ready.probe" .probe }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes a webhook's probe. */}}
{{- define "driftmend.needs.api-ready.probe" }}
{{- $group := (.object).apiVersion | toString | splitList "/" | initial | join "" }}
{{- $resource := list .resource $group | compact | join "." }}
{{- $namespace := ((.object).metadata).namespace }}
- {verbs: [create], resources: [{{ quote $resource }}], namespace: {{ quote $namespace }}}
{{- if $namespace }}
- {verbs: [get], resources: [namespaces], name: {{ quote $namespace }}}
{{- end }}
{{- end }}
