{{/* The config file that the pods get. */}}
{{- define "driftmend.configText" -}}
{{- $text := "" -}}
{{- if kindIs "string" .Values.config -}}
  {{- $text = .Values.config -}}
{{- else if .Values.config -}}
  {{- $text = toYaml .Values.config -}}
{{- end -}}
{{- /* Not tpl, which would also run the braces in a probe's pattern or command. */ -}}
{{- $text = regexReplaceAllLiteral `\{\{-?\s*\$?\.Release\.Namespace\s*-?\}\}` $text .Release.Namespace -}}
{{- if contains "\x00" $text -}}
  {{- fail "config: it is not UTF-8, as a pod's variable must be" -}}
{{- end -}}
{{- if gt (len $text) 130000 -}}
  {{- fail "config: over 130,000 bytes, which is all that Linux lets a variable hold; divide it between releases" -}}
{{- end -}}
{{- $text -}}
{{- end -}}

{{/* Helm drops the values that an upgrade leaves out, and the defaults have no windows and the widest roles. */}}
{{- define "driftmend.keepsConfig" -}}
{{- if and .Release.IsUpgrade (not .Values.config) (ne .Values.mode "none") -}}
  {{- $name := include "driftmend.name" . -}}
  {{- $installed := list (lookup "batch/v1" "CronJob" .Release.Namespace $name).spec (lookup "apps/v1" "Deployment" .Release.Namespace $name).spec -}}
  {{- if contains `"DRIFTMEND_CONFIG_YAML"` (toJson $installed) | and (not (contains "DRIFTMEND_CONFIG_YAML" (toJson .Values.extraEnv))) -}}
    {{- fail `config: the release has one, and this upgrade would drop it; give it again, or set config: "{}" for the defaults` -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
The config as JSON. The entries of its presets are added to caBundles, apis and sidecars.
Its namespaces are bare names, less those that are excluded. audit and revisions.enabled have their defaults,
and fallback says whether restarts.fallback is in effect.
*/}}
{{- define "driftmend.config" -}}
{{- include "driftmend.keepsConfig" . -}}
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
{{- if and (kindIs "string" .Values.config) .Values.config (not $config) (not (contains "{}" .Values.config)) -}}
  {{- fail "config: it is empty; to run with the defaults, leave it out, or write {}" -}}
{{- end -}}
{{- range keys $config -}}
  {{- if not (has . $known.keys) }}{{ fail (printf "config: unknown key %q; expected one of %s" . (join ", " $known.keys)) }}{{ end -}}
{{- end -}}
{{- range $config.presets -}}
  {{- $name := toString .name -}}
  {{- $preset := get $known.presets $name | required (printf "config: unknown preset %q" $name) -}}
  {{- $namespace := .namespace | default $name | toString | base -}}
  {{- range $key, $entries := toJson $preset | replace "${namespace}" $namespace | fromJson -}}
    {{- $_ := set $config $key (concat (get $config $key | default list) $entries) -}}
  {{- end -}}
{{- end -}}
{{- $namespaces := list -}}
{{- range $config.namespaces -}}
  {{- /* Here and elsewhere, base drops the kind that kubectl get -o name prints. */ -}}
  {{- $namespaces = append $namespaces (toString . | base) -}}
{{- end -}}
{{- range $config.excludeNamespaces -}}
  {{- $pattern := printf "^%s$" (toString . | base | regexQuoteMeta | replace "\\*" ".*") -}}
  {{- range $namespaces -}}
    {{- if regexMatch $pattern . }}{{ $namespaces = without $namespaces . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if and $config.namespaces (not $namespaces) -}}
  {{- fail "config: excludeNamespaces leaves none of those under namespaces" -}}
{{- end -}}
{{- $_ := set $config "namespaces" $namespaces -}}
{{- $_ := set $config "audit" (ne (toString $config.audit) "false") -}}
{{- $_ := set $config "revisions" ($config.revisions | default dict) -}}
{{- $_ := set $config.revisions "enabled" (ne (toString $config.revisions.enabled) "false") -}}
{{- $_ := set $config "fallback" (and $config.revisions.enabled (eq (toString ($config.restarts).fallback) "true")) -}}
{{- toJson $config -}}
{{- end -}}

{{/*
Parses a reference. Takes its text, its form, such as NAMESPACE/KIND/NAME, and the kinds that it may name, from
generated.yaml. Gives resource, namespace and name as JSON. A reference with no KIND in its form names a Secret.
*/}}
{{- define "driftmend.reference" -}}
{{- $text := index . 0 | default "" | toString | trim -}}
{{- $form := index . 1 -}}
{{- $parts := splitList "/" $text -}}
{{- if eq $form "NAMESPACE/NAME" -}}
  {{- $parts = regexReplaceAll "(?i)/secrets?/" $text "/" | splitList "/" -}}
{{- end -}}
{{- if or (ne (len $parts) (len (splitList "/" $form))) (has "" $parts) -}}
  {{- fail (printf "config: %q is not of the form %s" $text $form) -}}
{{- end -}}
{{- $resource := "secrets" -}}
{{- if contains "KIND" $form -}}
  {{- $kinds := index . 2 -}}
  {{- $kind := initial $parts | last | lower | splitList "." | first -}}
  {{- $resource = get $kinds $kind -}}
  {{- if not $resource -}}
    {{- $expected := keys $kinds | sortAlpha | join ", " -}}
    {{- fail (printf "config: driftmend knows no kind %q in %q; expected one of %s" $kind $text $expected) -}}
  {{- end -}}
{{- end -}}
{{- $namespace := hasPrefix "NAMESPACE" $form | ternary (first $parts) "" -}}
{{- toJson (dict "resource" $resource "namespace" $namespace "name" (last $parts)) -}}
{{- end -}}
