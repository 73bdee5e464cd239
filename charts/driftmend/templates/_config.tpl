{{/* The config file that the pods get. */}}
{{- define "driftmend.configText" -}}
{{- $text := "" -}}
{{- if kindIs "string" .Values.config -}}
  {{- $text = .Values.config -}}
{{- else if .Values.config -}}
  {{- $text = toYaml .Values.config -}}
{{- end -}}
{{- if contains "\x00" $text -}}
  {{- fail "config: it is not UTF-8, as a pod's variable must be" -}}
{{- end -}}
{{- if gt (len $text) 130000 -}}
  {{- fail "config: over 130,000 bytes, which is all that Linux lets a variable hold; divide it between releases" -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/* The config as the roles depend on it: with defaults, and with presets spelled out. */}}
{{- define "driftmend.config" -}}
{{- $known := .Files.Get "generated.yaml" | fromYaml -}}
{{- /* A config that was misread would get the defaults, whose roles are the widest. So refuse what is in doubt. */ -}}
{{- $config := dict -}}
{{- range regexSplit "(?m)^---" (include "driftmend.configText" . | trimPrefix "\ufeff") -1 -}}
  {{- with fromYaml . -}}
    {{- with .Error }}{{ fail (print "config: " .) }}{{ end -}}
    {{- if $config }}{{ fail "config: a second document begins; a config is one document" }}{{ end -}}
    {{- $config = . -}}
  {{- end -}}
{{- end -}}
{{- range keys $config -}}
  {{- if not (has . $known.keys) }}{{ fail (printf "config: unknown key %q; expected one of %s" . (join ", " $known.keys)) }}{{ end -}}
{{- end -}}
{{- $lists := dict "caBundles" list "apis" list "webhooks" list "sidecars" list -}}
{{- $parts := list $config -}}
{{- range $config.presets -}}
  {{- $text := get $known.presets (toString .name) | required (printf "config: unknown preset %q" (toString .name)) | toJson -}}
  {{- $parts = append $parts (replace "${namespace}" (toString (.namespace | default .name) | base) $text | fromJson) -}}
{{- end -}}
{{- range $part := $parts -}}
  {{- range $key, $list := $lists -}}
    {{- $_ := set $lists $key (concat $list (get $part $key | default list)) -}}
  {{- end -}}
{{- end -}}
{{- $namespaces := list -}}
{{- range $config.namespaces -}}
  {{- /* Here and elsewhere, base drops the kind that kubectl get -o name prints. */ -}}
  {{- $namespaces = append $namespaces (toString . | base) -}}
{{- end -}}
{{- toJson (dict
  "caBundles" $lists.caBundles "apis" $lists.apis "webhooks" $lists.webhooks "sidecars" $lists.sidecars
  "namespaces" $namespaces
  "audit" (ne (toString $config.audit) "false")
  "revisions" (ne (toString (get ($config.revisions | default dict) "enabled")) "false")
  "certManager" (eq (toString (get ($config.compat | default dict) "certManager")) "true")) -}}
{{- end -}}

{{/* Takes a reference and its form, such as NAMESPACE/KIND/NAME. Gives namespace, resource and name. */}}
{{- define "driftmend.reference" -}}
{{- $text := index . 0 | default "" | toString | trim -}}
{{- $form := index . 1 -}}
{{- $parts := splitList "/" (eq $form "NAMESPACE/NAME" | ternary (regexReplaceAll "(?i)/secrets?/" $text "/") $text) -}}
{{- if or (ne (len $parts) (len (splitList "/" $form))) (has "" $parts) -}}
  {{- fail (printf "config: %q is not of the form %s" $text $form) -}}
{{- end -}}
{{- $reference := dict "namespace" (hasPrefix "NAMESPACE" $form | ternary (first $parts) "") "name" (last $parts) "resource" "secrets" -}}
{{- if contains "KIND" $form -}}
  {{- $kind := initial $parts | last | lower | splitList "." | first -}}
  {{- $short := dict "cm" "configmaps" "crd" "customresourcedefinitions" "crds" "customresourcedefinitions" "deploy" "deployments" "ds" "daemonsets" "sts" "statefulsets" -}}
  {{- $_ := set $reference "resource" (get $short $kind | default (print (trimSuffix "s" $kind) "s")) -}}
{{- end -}}
{{- toJson $reference -}}
{{- end -}}
