{{- $hooks := .Values.hooks }}
{{- /* Read-only and lenient, it could neither repair nor fail. */}}
{{- if and (ne $hooks.deployer "none") $hooks.pre (or $hooks.strict (not .Values.readOnly)) }}
{{- $annotations := include (print "driftmend.hooks." $hooks.deployer) . | fromYaml }}
{{- $identity := dict "root" . "component" "pre-hook" "suffix" "-pre-hook" "annotations" $annotations.identity "clusterAnnotations" $annotations.clusterIdentity }}
{{- $command := .Values.readOnly | ternary (list "check" "--hook") (list "fix" "--no-restarts") }}
{{- if not $hooks.strict }}
  {{- $command = append $command "--lenient" }}
{{- end }}

{{- /* kapp fails a deploy if any field but a caBundle changes between its read and its write. */}}
{{- if eq $hooks.deployer "kapp" }}
  {{- $command = append $command "--only=ca-bundle" }}
  {{- $_ := set $identity "only" "ca-bundle" }}
{{- end }}

{{- /* Argo CD and kapp create a deploy's namespaces first. Helm does not, so the hook does without those. */}}
{{- if and (eq $hooks.deployer "helm") .Values.rbac.create }}
  {{- $namespaces := include "driftmend.rules" $identity | fromJson | keys }}
  {{- $others := without $namespaces "*" .Release.Namespace }}
  {{- /* Under helm template there is no cluster, and lookup finds nothing at all. */}}
  {{- if and $others (lookup "v1" "Namespace" "" "kube-system") }}
    {{- $present := list .Release.Namespace }}
    {{- range $others }}
      {{- if lookup "v1" "Namespace" "" . }}{{ $present = append $present . }}{{ end }}
    {{- end }}
    {{- $_ := set $identity "present" $present }}
  {{- end }}
{{- end }}
{{- include "driftmend.identity" $identity }}
---
apiVersion: batch/v1
kind: Job
{{ include "driftmend.metadata" (dict "root" . "component" "pre-hook" "name" (print (include "driftmend.name" .) "-pre-hook") "namespace" .Release.Namespace "annotations" $annotations.pre) }}
spec:
  {{- include "driftmend.job" (dict "root" . "component" "pre-hook" "account" (print (include "driftmend.account" .) "-pre-hook") "commands" (list $command)) | nindent 2 }}
{{- end }}
