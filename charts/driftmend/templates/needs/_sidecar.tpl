{{/* The twin of checks/sidecar/needs.go, which gives the reason for each permission. */}}
{{- define "driftmend.needs.sidecar" }}
{{- range $entry := .config.sidecars }}
  {{- if .workload }}
    {{- $workload := include "driftmend.reference" (list .workload "NAMESPACE/KIND/NAME" $.kinds.workload) | fromJson }}
    {{- include "driftmend.needs.sidecar.workload" (dict "entry" $entry "workload" $workload "kinds" $.kinds) }}
  {{- else if .selector }}
    {{- if .namespaceSelector }}
- {verbs: [list], resources: [namespaces]}
    {{- end }}
    {{- range $namespace := $.searched }}
- {verbs: [get], resources: [replicasets.apps], namespace: {{ quote $namespace }}}
      {{- range include "driftmend.workloadResources" . | fromYamlArray }}
        {{- $workloads := dict "resource" . "namespace" $namespace }}
        {{- include "driftmend.needs.sidecar.workload" (dict "entry" $entry "workload" $workloads "kinds" $.kinds) }}
      {{- end }}
    {{- end }}
  {{- else }}
    {{- fail "config: an entry of sidecars has no workload or selector" }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes entry, workload and kinds. A section, such as log or evict, counts even with no value. */}}
{{- define "driftmend.needs.sidecar.workload" }}
{{- $namespace := .workload.namespace }}
{{- include "driftmend.needs.follow" .workload }}
- {verbs: [get], resources: [namespaces], name: {{ quote $namespace }}}
- {verbs: [get], resources: [pods], namespace: {{ quote $namespace }}}
{{- range list .entry.source .entry.fallbackSource | compact }}
  {{- $source := include "driftmend.reference" (list . "KIND/NAME" $.kinds.source) | fromJson }}
  {{- include "driftmend.needs.get" (set $source "namespace" $namespace) }}
{{- end }}

{{- range .entry.expect }}
  {{- if or .file .exec }}
- {verbs: [get, create], resources: [pods/exec], namespace: {{ quote $namespace }}}
  {{- else if or (hasKey . "http") (hasKey . "tls") }}
- {verbs: [get, create], resources: [pods/portforward], namespace: {{ quote $namespace }}}
  {{- else if hasKey . "log" }}
- {verbs: [get], resources: [pods/log], namespace: {{ quote $namespace }}}
  {{- end }}
{{- end }}

{{- range .entry.repair }}
  {{- if .touch }}
    {{- $touched := include "driftmend.reference" (list .touch "KIND/NAME" $.kinds.source) | fromJson }}
    {{- $_ := set $touched "namespace" $namespace }}
    {{- include "driftmend.needs.get" $touched }}
    {{- include "driftmend.needs.patch" $touched }}
    {{- if eq $touched.resource "configmaps" }}
- {verbs: [create], resources: [configmaps], namespace: {{ quote $namespace }}, forRepair: true}
    {{- end }}
  {{- else if hasKey . "http" }}
- {verbs: [get, create], resources: [pods/portforward], namespace: {{ quote $namespace }}, forRepair: true}
  {{- else if .exec }}
- {verbs: [get, create], resources: [pods/exec], namespace: {{ quote $namespace }}, forRepair: true}
  {{- else if hasKey . "evict" }}
- {verbs: [create], resources: [pods/eviction], namespace: {{ quote $namespace }}, forRepair: true}
- {verbs: [list], resources: [events], namespace: {{ quote $namespace }}, forRepair: true}
- {restarts: true}
    {{- include "driftmend.needs.sidecar.injectors" . }}
  {{- else if hasKey . "restart" }}
    {{- include "driftmend.needs.roll" $.workload }}
    {{- include "driftmend.needs.sidecar.injectors" . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "driftmend.needs.sidecar.injectors" }}
- {verbs: [list], resources: [mutatingwebhookconfigurations.admissionregistration.k8s.io]}
{{- include "driftmend.needs.endpoints" "" }}
{{- end }}
