{{/*
All that a config needs, as a YAML list, which _rbac.tpl merges into roles. Takes root, and optionally only: one
check, for a hook, which never watches. An item reads like a rule of a Role:

    - {verbs: [patch], resources: [deployments.apps], namespace: "shop", name: "web", forRepair: true}

With no namespace it holds in the whole cluster, and with no name for every object. readOnly drops those that are
forRepair. A check that may restart pods also lists {restarts: true}.

Each check has a template here, the twin of its needs.go. TestChartGrantsWhatTheChecksDeclare holds the two equal.
*/}}
{{- define "driftmend.needs" }}
{{- $config := include "driftmend.config" .root | fromJson }}
{{- $state := include "driftmend.stateNamespace" .root }}
{{- /* Each check takes these. In searched, the empty name stands for the whole cluster. */}}
{{- $scope := dict
  "config" $config
  "searched" ($config.namespaces | default (list ""))
  "ownNamespace" .root.Release.Namespace
  "kinds" (.root.Files.Get "generated.yaml" | fromYaml).kinds }}

{{- $text := include "driftmend.needs.namespaceSelector" $scope }}
{{- range .only | default "ca-bundle api-ready sidecar revision" | splitList " " }}
  {{- $text = print $text (include (print "driftmend.needs." .) $scope) }}
{{- end }}
{{- $text }}

{{- $needs := fromYamlArray $text }}
{{- $restarts := has (dict "restarts" true) $needs }}
{{- if $restarts }}
  {{- include "driftmend.needs.ledger" $state }}
{{- end }}
{{- if and $config.notify (not .only) }}
  {{- include "driftmend.needs.notify" $state }}
{{- end }}
{{- if and (eq .root.Values.mode "watch") (not .only) }}
  {{- include "driftmend.needs.watch" $needs }}
  {{- if $restarts }}
# Hooks and driftmend resume write the ledger too.
- {verbs: [watch], resources: [secrets], namespace: {{ quote $state }}}
  {{- end }}
{{- end }}
{{- end }}

{{/* The twin of Scope.Needs in checks. */}}
{{- define "driftmend.needs.namespaceSelector" }}
{{- if .config.namespaceSelector }}
  {{- range .config.namespaces }}
- {verbs: [get], resources: [namespaces], name: {{ quote . }}}
  {{- else }}
- {verbs: [get, list], resources: [namespaces]}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the state namespace. The twin of addLedgerNeeds in runner/internal/rbac. */}}
{{- define "driftmend.needs.ledger" }}
- {verbs: [get], resources: [namespaces], name: {{ quote . }}}
- {verbs: [list], resources: [secrets], namespace: {{ quote . }}}
- {verbs: [create, patch, delete], resources: [secrets], namespace: {{ quote . }}, forRepair: true}
- {verbs: [create], resources: [leases.coordination.k8s.io], namespace: {{ quote . }}, forRepair: true}
- verbs: [get, patch]
  resources: [leases.coordination.k8s.io]
  namespace: {{ quote . }}
  name: driftmend
  forRepair: true
# An installation's limits hold for every run that shares its ledger.
- {verbs: [list], resources: [cronjobs.batch, deployments.apps], namespace: {{ quote . }}, forRepair: true}
{{- end }}

{{/* Takes the state namespace. The twin of Needs in runner/internal/notify. */}}
{{- define "driftmend.needs.notify" }}
- {verbs: [create], resources: [leases.coordination.k8s.io], namespace: {{ quote . }}, forRepair: true}
- verbs: [get, patch]
  resources: [leases.coordination.k8s.io]
  namespace: {{ quote . }}
  name: driftmend-notify
  forRepair: true
{{- end }}

{{/*
Takes what the checks need, and adds a watch on what they read. It leaves out reads that only lead from one
object to another, such as a get of a pod. The twin of Access in runner/internal/watch.
*/}}
{{- define "driftmend.needs.watch" }}
{{- $watched := list "secrets" "configmaps" "services" "endpointslices.discovery.k8s.io" "namespaces" }}
{{- $watched = concat $watched (include "driftmend.holderResources" . | fromYamlArray) }}
{{- $watched = concat $watched (include "driftmend.workloadResources" . | fromYamlArray) }}
{{- $watchedIfListed := list "pods" "secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io" }}
{{- range $need := . }}
  {{- range $need.resources }}
    {{- $lists := has "list" $need.verbs }}
    {{- $reads := or $lists (has "get" $need.verbs) }}
    {{- if and $reads (not $need.forRepair) (or (has . $watched) (and $lists (has . $watchedIfListed))) }}
- verbs: [list, watch]
  resources: [{{ . }}]
  namespace: {{ quote $need.namespace }}
  name: {{ quote $need.name }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
