{{/*
What each check needs, as its Needs method in Go declares it. A test holds the
two to the same rules. Each line that these templates print is one permission:

    read|write VERB RESOURCE NAMESPACE [NAME]

"write" marks what only repairs use. The namespace * is the whole cluster. The
line "ledger" stands for all that restarts need in the state namespace.
*/}}

{{/* Takes a workload's reference. */}}
{{- define "driftmend.needs.follow" }}
read get {{ .resource }} {{ .namespace }} {{ .name }}
read list pods {{ .namespace }}
read list {{ eq .resource "deployments" | ternary "replicasets" "controllerrevisions" }} {{ .namespace }}
write create events {{ .namespace }}
{{ end }}

{{/* Takes a workload's reference. */}}
{{- define "driftmend.needs.roll" }}
{{ include "driftmend.needs.follow" . }}
write patch {{ .resource }} {{ .namespace }} {{ .name }}
ledger
{{ end }}

{{/* Takes a namespace. */}}
{{- define "driftmend.needs.rollAny" }}
{{- range $resource := list "deployments" "statefulsets" "daemonsets" }}
{{ include "driftmend.needs.roll" (dict "resource" $resource "namespace" $ "name" "") }}
{{- end }}
{{ end }}

{{/* Takes a namespace. */}}
{{- define "driftmend.needs.backends" }}
read get services {{ . }}
read list endpointslices {{ . }}
{{ end }}

{{/* Takes the state namespace. */}}
{{- define "driftmend.needs.ledger" }}
read get namespaces {{ . }} {{ . }}
read list secrets {{ . }}
write create secrets {{ . }}
write patch secrets {{ . }}
write create leases {{ . }}
write get leases {{ . }} driftmend
write patch leases {{ . }} driftmend
{{ end }}

{{/* The rest take the config, with searched, ownNamespace and stateNamespace added. */}}

{{- define "driftmend.needs.ca-bundle" }}
{{- range .caBundles }}
  {{- $target := include "driftmend.reference" (list .target "KIND/NAME") | fromJson }}
  {{- $source := include "driftmend.reference" (empty .secret | ternary (list (.servedBy | default .ca) "NAMESPACE/KIND/NAME") (list .secret "NAMESPACE/NAME")) | fromJson }}
  read get {{ $target.resource }} * {{ $target.name }}
  write patch {{ $target.resource }} * {{ $target.name }}
  write create events default
  read get {{ $source.resource }} {{ $source.namespace }} {{ $source.name }}
  {{- with .ca }}
    {{- $ca := include "driftmend.reference" (list . "NAMESPACE/KIND/NAME") | fromJson }}
    read get {{ $ca.resource }} {{ $ca.namespace }} {{ $ca.name }}
  {{- end }}
  {{- range append $.namespaces $source.namespace }}
    {{ include "driftmend.needs.backends" . }}
  {{- end }}
  {{- if .servedBy }}
    {{ include "driftmend.needs.follow" $source }}
    read get pods {{ $source.namespace }}
  {{- end }}
  {{- if .restartStale }}
    read get pods {{ $source.namespace }}
    read get replicasets {{ $source.namespace }}
    {{ include "driftmend.needs.rollAny" $source.namespace }}
  {{- end }}
{{- end }}
{{- $holders := list "apiservices" "mutatingwebhookconfigurations" "validatingwebhookconfigurations" "customresourcedefinitions" }}
{{- if or .audit .certManager }}
  {{- range $holders }}
    read list {{ . }} *
  {{- end }}
  {{- range .searched }}
    {{ include "driftmend.needs.backends" . }}
  {{- end }}
{{- end }}
{{- if .audit }}
  read get namespaces {{ .ownNamespace }} {{ .ownNamespace }}
  {{- range .searched }}
    read get pods {{ . }}
  {{- end }}
{{- end }}
{{- if .certManager }}
  write create events default
  {{- range $holders }}
    write patch {{ . }} *
  {{- end }}
  {{- range .searched }}
    read get certificates {{ . }}
    read get secrets {{ . }}
  {{- end }}
{{- end }}
{{ end }}

{{- define "driftmend.needs.api-ready" }}
{{- range .apis }}
  read get apiservices * {{ required "config: an entry of apis has no apiService" .apiService | base }}
  write create events default
  {{- with .workload }}
    {{ include "driftmend.needs.follow" (include "driftmend.reference" (list . "NAMESPACE/KIND/NAME") | fromJson) }}
  {{- end }}
{{- end }}
{{- range .webhooks }}
  {{- $target := include "driftmend.reference" (list .target "KIND/NAME") | fromJson }}
  read get {{ $target.resource }} * {{ $target.name }}
  write create events default
  {{- $namespaces := $.searched }}
  {{- with .workload }}
    {{- $workload := include "driftmend.reference" (list . "NAMESPACE/KIND/NAME") | fromJson }}
    {{- $namespaces = list $workload.namespace }}
    {{ include "driftmend.needs.follow" $workload }}
  {{- end }}
  {{- range $namespaces }}
    {{ include "driftmend.needs.backends" . }}
    read get services/proxy {{ . }}
  {{- end }}
  {{- with .probe }}
    {{- $namespace := .object.metadata.namespace }}
    read create {{ .resource }}.{{ splitList "/" .object.apiVersion | initial | join "" }} {{ $namespace | default "*" }}
    {{- with $namespace }}
      read get namespaces {{ . }} {{ . }}
    {{- end }}
  {{- end }}
{{- end }}
{{ end }}

{{- define "driftmend.needs.sidecar" }}
{{- range .sidecars }}
  {{- $workload := include "driftmend.reference" (list .workload "NAMESPACE/KIND/NAME") | fromJson }}
  {{- $namespace := $workload.namespace }}
  {{ include "driftmend.needs.follow" $workload }}
  read get pods {{ $namespace }}
  {{- range compact (list .source .fallbackSource) }}
    {{- $source := include "driftmend.reference" (list . "KIND/NAME") | fromJson }}
    read get {{ $source.resource }} {{ $namespace }} {{ $source.name }}
  {{- end }}
  {{- range .expect }}
    {{- if .http }}
      read get pods/portforward {{ $namespace }}
      read create pods/portforward {{ $namespace }}
    {{- else if or .file .exec }}
      read get pods/exec {{ $namespace }}
      read create pods/exec {{ $namespace }}
    {{- else }}
      read get pods/log {{ $namespace }}
    {{- end }}
  {{- end }}
  {{- range .repair }}
    {{- if .touch }}
      {{- $touched := include "driftmend.reference" (list .touch "KIND/NAME") | fromJson }}
      read get {{ $touched.resource }} {{ $namespace }} {{ $touched.name }}
      write patch {{ $touched.resource }} {{ $namespace }} {{ $touched.name }}
      {{- if eq $touched.resource "configmaps" }}
        write create configmaps {{ $namespace }}
      {{- end }}
    {{- else if .http }}
      write get pods/portforward {{ $namespace }}
      write create pods/portforward {{ $namespace }}
    {{- else if .exec }}
      write get pods/exec {{ $namespace }}
      write create pods/exec {{ $namespace }}
    {{- else if hasKey . "evict" }}
      write create pods/eviction {{ $namespace }}
      ledger
    {{- else if hasKey . "restart" }}
      {{ include "driftmend.needs.roll" $workload }}
    {{- end }}
  {{- end }}
{{- end }}
{{ end }}

{{- define "driftmend.needs.revision" }}
{{- if .revisions }}
  {{- range .searched }}
    read get secrets {{ . }}
    read get configmaps {{ . }}
    read list deployments {{ . }}
    read list statefulsets {{ . }}
    read list daemonsets {{ . }}
    {{ include "driftmend.needs.rollAny" . }}
  {{- end }}
{{- end }}
{{ end }}
