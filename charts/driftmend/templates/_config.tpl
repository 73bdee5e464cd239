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

{{/* The config as JSON: file is what it says, presets are the configs that those stand for, and namespaces are bare names, less those that are excluded. */}}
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
{{- $presets := list -}}
{{- range $config.presets -}}
  {{- $text := get $known.presets (toString .name) | required (printf "config: unknown preset %q" (toString .name)) | toJson -}}
  {{- $presets = append $presets (replace "${namespace}" (toString (.namespace | default .name) | base) $text | fromJson) -}}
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
{{- if and $config.namespaces (not $namespaces) }}{{ fail "config: excludeNamespaces leaves none of those under namespaces" }}{{ end -}}
{{- toJson (dict "file" $config "presets" $presets "namespaces" $namespaces) -}}
{{- end -}}

{{/* Takes a section and a key in it, such as repair.touch. Gives the values there as JSON, one for each item of a list on the way. */}}
{{- define "driftmend.values" -}}
{{- $values := list (first .) -}}
{{- range $key := splitList "." (last .) -}}
  {{- $inner := list -}}
  {{- range $values -}}
    {{- if and (kindIs "map" .) (hasKey . $key) -}}
      {{- $value := get . $key -}}
      {{- $inner = concat $inner (kindIs "slice" $value | ternary $value (list $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- $values = $inner -}}
{{- end -}}
{{- toJson ($values | default list) -}}
{{- end -}}

{{/* Takes a section and a key in it. Gives the key's value as text, if it has one. */}}
{{- define "driftmend.text" -}}
{{- include "driftmend.values" . | fromJsonArray | first | default "" | toString | trim -}}
{{- end -}}

{{/* Takes known, from (a section), key and is: on, present or filled. Gives "true" if a value of the key is so. */}}
{{- define "driftmend.holds" -}}
{{- $texts := list -}}
{{- $values := include "driftmend.values" (list .from .key) | fromJsonArray -}}
{{- range $values -}}
  {{- if not (kindIs "invalid" .) }}{{ $texts = append $texts (toString .) }}{{ end -}}
{{- end -}}
{{- $on := has .key .known.onByDefault | ternary (not (has "false" $texts)) (has "true" $texts) -}}
{{- if get (dict "on" $on "present" $values "filled" (compact $texts)) .is }}true{{ end -}}
{{- end -}}

{{/* Takes a reference and its form, such as NAMESPACE/KIND/NAME. Gives namespace, name, and kind in lower case. */}}
{{- define "driftmend.reference" -}}
{{- $text := index . 0 | default "" | toString | trim -}}
{{- $form := index . 1 -}}
{{- $parts := splitList "/" (eq $form "NAMESPACE/NAME" | ternary (regexReplaceAll "(?i)/secrets?/" $text "/") $text) -}}
{{- if or (ne (len $parts) (len (splitList "/" $form))) (has "" $parts) -}}
  {{- fail (printf "config: %q is not of the form %s" $text $form) -}}
{{- end -}}
{{- $reference := dict "namespace" (hasPrefix "NAMESPACE" $form | ternary (first $parts) "") "name" (last $parts) "kind" "secret" -}}
{{- if contains "KIND" $form -}}
  {{- $_ := set $reference "kind" (initial $parts | last | lower | splitList "." | first) -}}
{{- end -}}
{{- toJson $reference -}}
{{- end -}}
