{{/*
The fewest rules that the config needs, as JSON by namespace, where * is the whole cluster. Takes root, and
optionally only: one check, for a hook, which never watches. Its twin is Rules in runner/internal/rbac.
*/}}
{{- define "driftmend.rules" -}}
{{- /* Spell out each permission as VERB RESOURCE NAMESPACE [NAME], which makes it a key. */ -}}
{{- $needed := dict -}}
{{- range $need := include "driftmend.needs" . | fromYamlArray -}}
  {{- if not (and $need.forRepair $.root.Values.readOnly) -}}
    {{- range $resource := $need.resources -}}
      {{- range $verb := $need.verbs -}}
        {{- $namespace := $need.namespace -}}
        {{- /* The API server authorizes a get of a Namespace within that namespace, so it takes no ClusterRole. */ -}}
        {{- if and (eq $resource "namespaces") (eq $verb "get") }}{{ $namespace = $need.name }}{{ end -}}
        {{- $words := list $verb $resource ($namespace | default "*") $need.name | compact -}}
        {{- $_ := set $needed (join " " $words) true -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
{{- end -}}

{{- /* Collect the names per verb, less what a wider permission covers. */ -}}
{{- $names := dict -}}
{{- range keys $needed | sortAlpha -}}
  {{- $words := splitList " " . -}}
  {{- $anyName := slice $words 0 3 | join " " -}}
  {{- $anyNameAnywhere := printf "%s %s *" (index $words 0) (index $words 1) -}}
  {{- $anywhere := prepend (slice $words 3) $anyNameAnywhere | join " " -}}
  {{- $covered := false -}}
  {{- range without (list $anyName $anywhere $anyNameAnywhere) . -}}
    {{- if hasKey $needed . }}{{ $covered = true }}{{ end -}}
  {{- end -}}
  {{- if not $covered -}}
    {{- $_ := set $names $anyName (concat (get $names $anyName | default list) (slice $words 3)) -}}
  {{- end -}}
{{- end -}}

{{- /* Then the verbs that share their names. */ -}}
{{- $verbs := dict -}}
{{- range $access, $list := $names -}}
  {{- $words := splitList " " $access -}}
  {{- $target := concat (rest $words) $list | join " " -}}
  {{- $_ := set $verbs $target (append (get $verbs $target | default list) (first $words)) -}}
{{- end -}}

{{- $rules := dict -}}
{{- range $target, $list := $verbs -}}
  {{- $words := splitList " " $target -}}
  {{- $resource := first $words | splitn "." 2 -}}
  {{- $namespace := index $words 1 -}}
  {{- $rule := dict "resource" $resource._0 "group" ($resource._1 | default "") "names" (slice $words 2) "verbs" $list -}}
  {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule) -}}
{{- end -}}
{{- toJson $rules -}}
{{- end -}}

{{/*
A ServiceAccount with its roles. Takes root and suffix, and optionally only,
component, annotations, clusterAnnotations, and present: the namespaces that
can hold a Role.
*/}}
{{- define "driftmend.identity" -}}
{{- $root := .root -}}
{{- $account := print (include "driftmend.account" $root) .suffix -}}
{{- $annotations := .annotations | default dict -}}
{{- if $root.Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "driftmend.metadata" (dict "root" $root "component" .component "name" $account "namespace" $root.Release.Namespace "annotations" (merge dict $annotations $root.Values.serviceAccount.annotations)) }}
{{- end }}
{{- if $root.Values.rbac.create }}
{{- /* The namespace is in the name, or two installations would collide. */}}
{{- $name := printf "%s:%s%s" $root.Release.Namespace (include "driftmend.name" $root) .suffix }}
{{- range $namespace, $rules := include "driftmend.rules" . | fromJson }}
{{- $wide := eq $namespace "*" }}
{{- if or $wide (not $.present) (has $namespace $.present) }}
{{- $kind := $wide | ternary "ClusterRole" "Role" }}
{{- $metadata := include "driftmend.metadata" (dict
  "root" $root "component" $.component "name" $name "namespace" ($wide | ternary "" $namespace)
  "annotations" ($wide | ternary ($.clusterAnnotations | default $annotations) $annotations)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ $metadata }}
rules:
  {{- range $rules }}
  - apiGroups: [{{ quote .group }}]
    resources: [{{ .resource }}]
    {{- with .names }}
    resourceNames: {{ toJson . }}
    {{- end }}
    verbs: [{{ join ", " .verbs }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ $metadata }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $account }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}
