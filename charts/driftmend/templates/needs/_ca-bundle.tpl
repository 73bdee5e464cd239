{{/* The twin of checks/cabundle/needs.go, which gives the reason for each permission. */}}
{{- define "driftmend.needs.ca-bundle" }}
{{- range .config.caBundles }}
  {{- include "driftmend.needs.ca-bundle.entry" (dict "bundle" . "scope" $) }}
{{- end }}

{{- if .config.audit }}
- {verbs: [list], resources: {{ include "driftmend.holderResources" . }}}
  {{- include "driftmend.needs.holderEvents" . }}
  {{- range .searched }}
    {{- include "driftmend.needs.endpoints" . }}
- {verbs: [get], resources: [pods], namespace: {{ quote . }}}
  {{- end }}
- {verbs: [get], resources: [namespaces], name: {{ quote .ownNamespace }}}
  {{- if not .config.namespaces }}
- {verbs: [get], resources: [namespaces]}
  {{- end }}
{{- end }}

{{- if (.config.compat).certManager }}
- {verbs: [list], resources: {{ include "driftmend.holderResources" . }}}
- {verbs: [patch], resources: {{ include "driftmend.holderResources" . }}, forRepair: true}
  {{- include "driftmend.needs.holderEvents" . }}
  {{- range .searched }}
    {{- include "driftmend.needs.endpoints" . }}
- {verbs: [get], resources: [certificates.cert-manager.io, secrets], namespace: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes bundle, an entry of caBundles, and scope. */}}
{{- define "driftmend.needs.ca-bundle.entry" }}
{{- $kinds := .scope.kinds }}
{{- $target := .bundle.target | required "config: an entry of caBundles has no target" }}
{{- $target = include "driftmend.reference" (list $target "KIND/NAME" $kinds.holder) | fromJson }}
{{- include "driftmend.needs.get" $target }}
{{- include "driftmend.needs.patch" $target }}
{{- include "driftmend.needs.holderEvents" . }}

{{- /* The source is the secret, or else servedBy, or else the ca. */}}
{{- $source := dict }}
{{- with .bundle.ca }}
  {{- $source = include "driftmend.reference" (list . "NAMESPACE/KIND/NAME" $kinds.source) | fromJson }}
  {{- include "driftmend.needs.get" $source }}
  {{- range $.scope.searched }}
    {{- include "driftmend.needs.endpoints" . }}
  {{- end }}
{{- end }}
{{- with .bundle.servedBy }}
  {{- $source = include "driftmend.reference" (list . "NAMESPACE/KIND/NAME" $kinds.workload) | fromJson }}
  {{- include "driftmend.needs.follow" $source }}
- {verbs: [get], resources: [pods], namespace: {{ quote $source.namespace }}}
{{- end }}
{{- with .bundle.secret }}
  {{- $source = include "driftmend.reference" (list . "NAMESPACE/NAME") | fromJson }}
  {{- include "driftmend.needs.get" $source }}
{{- end }}
{{- if not $source }}
  {{- fail "config: an entry of caBundles has no secret or servedBy or ca" }}
{{- end }}
{{- range append .scope.config.namespaces $source.namespace }}
  {{- include "driftmend.needs.endpoints" . }}
{{- end }}

{{- if .bundle.restartStale }}
- {verbs: [get], resources: [pods, replicasets.apps], namespace: {{ quote $source.namespace }}}
  {{- range include "driftmend.workloadResources" . | fromYamlArray }}
    {{- include "driftmend.needs.roll" (dict "resource" . "namespace" $source.namespace) }}
  {{- end }}
{{- end }}

{{- /* A section counts even with no value. */}}
{{- if and .bundle.secret (hasKey .bundle "issue") }}
  {{- include "driftmend.needs.patch" $source }}
- {verbs: [create], resources: [secrets], namespace: {{ quote $source.namespace }}, forRepair: true}
- {verbs: [list], resources: {{ include "driftmend.holderResources" . }}, forRepair: true}
- {verbs: [get], resources: [pods], namespace: {{ quote $source.namespace }}}
{{- end }}
{{- end }}
