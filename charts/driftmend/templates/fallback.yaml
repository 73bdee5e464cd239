{{- /*
The policy that points new pods at the last good copy of a halted source. Its parameters are the redirects of
checks/fallback. There is one for each halted source, so with no halt no expression is evaluated.
*/}}
{{- $apiVersion := "" }}
{{- range list "admissionregistration.k8s.io/v1beta1" "admissionregistration.k8s.io/v1" }}
  {{- if $.Capabilities.APIVersions.Has (print . "/MutatingAdmissionPolicy") }}{{ $apiVersion = . }}{{ end }}
{{- end }}
{{- if and (include "driftmend.config" . | fromJson).fallback $apiVersion (not .Values.readOnly) }}
{{- $name := printf "%s.%s" (include "driftmend.name" .) .Release.Namespace }}
{{- $state := include "driftmend.stateNamespace" . }}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
{{ include "driftmend.metadata" (dict "root" . "component" "fallback" "name" $name) }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: namespace
      expression: request.namespace == params.metadata.annotations['driftmend.io/namespace']
    {{- /* driftmend cannot end a redirect in a namespace that it no longer serves. */}}
    {{- $config := include "driftmend.config" . | fromJson }}
    - name: scope
      expression: >-
        {{ with $config.namespaces }}request.namespace in {{ toJson . }}{{ else }}true{{ end }}
        {{- range $config.excludeNamespaces }}
        && !request.namespace.matches({{ printf "^%s$" (toString . | base | regexQuoteMeta | replace "\\*" ".*") | toJson }})
        {{- end }}
    # This names a pod's workload as OwnerOf in checks/apps does.
    - name: workload
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && (
          (o.apiVersion == 'apps/v1' ? [o.kind + '/' + o.name] : [])
          + [o.kind + '.' + (o.apiVersion.contains('/') ? o.apiVersion.split('/')[0] : '') + '/' + o.name]
          {{- range $kind, $label := dict "Deployment" "pod-template-hash" "Rollout" "rollouts-pod-template-hash" }}
          + ['-' + object.metadata.?labels[?'{{ $label }}'].orValue('')]
            .filter(hash, o.kind == 'ReplicaSet' && o.name.endsWith(hash))
            .map(hash, '{{ $kind }}/' + o.name.substring(0, size(o.name) - size(hash)))
          {{- end }}
        ).exists(w, params.metadata.annotations['driftmend.io/workloads'].contains(',' + w + ',')))
  variables:
    - name: source
      expression: string(params.metadata.annotations['driftmend.io/source'])
    - name: name
      expression: variables.source.split('/')[1]
    # The places that name the source, as JSON pointers. Kubernetes 1.34 has no flatten, so they are joined as text.
    {{- range $kind, $fields := dict
      "Secret" (dict "key" "secretKeyRef" "all" "secretRef" "volume" "secret" "volumeName" "secretName")
      "ConfigMap" (dict "key" "configMapKeyRef" "all" "configMapRef" "volume" "configMap" "volumeName" "name") }}
    - name: placesOf{{ $kind }}
      expression: >-
        {{- range list "initContainers" "containers" }}
        object.spec.?{{ . }}.orValue([]).transformList(i, c,
          c.?env.orValue([]).transformList(j, e, e.?valueFrom.?{{ $fields.key }}.?name.orValue('') == variables.name,
            ' /spec/{{ . }}/' + string(i) + '/env/' + string(j) + '/valueFrom/{{ $fields.key }}/name').join() +
          c.?envFrom.orValue([]).transformList(j, e, e.?{{ $fields.all }}.?name.orValue('') == variables.name,
            ' /spec/{{ . }}/' + string(i) + '/envFrom/' + string(j) + '/{{ $fields.all }}/name').join()
        ).join() +
        {{- end }}
        object.spec.?volumes.orValue([]).transformList(i, v,
          (v.?{{ $fields.volume }}.?{{ $fields.volumeName }}.orValue('') == variables.name ?
            ' /spec/volumes/' + string(i) + '/{{ $fields.volume }}/{{ $fields.volumeName }}' : '') +
          v.?projected.?sources.orValue([]).transformList(j, s, s.?{{ $fields.volume }}.?name.orValue('') == variables.name,
            ' /spec/volumes/' + string(i) + '/projected/sources/' + string(j) + '/{{ $fields.volume }}/name').join()
        ).join()
    {{- end }}
    - name: places
      expression: >-
        (variables.source.startsWith('Secret/') ? variables.placesOfSecret : variables.placesOfConfigMap)
        .split(' ').filter(place, place != '')
    - name: onCopyOf
      expression: >-
        (string(object.metadata.?annotations[?'driftmend.io/last-good'].orValue('')).split(',')
        .filter(other, other != '' && other != variables.source) + [variables.source]).join(',')
  mutations:
    # One patch, so that no pod gets the copy without the annotation that tells of it.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          size(variables.places) == 0 ? [] :
          variables.places.map(place, JSONPatch{op: 'replace', path: place, value: variables.name + '-last-good'}) + [
            has(object.metadata.annotations) ?
              JSONPatch{op: 'add', path: '/metadata/annotations/driftmend.io~1last-good', value: variables.onCopyOf} :
              JSONPatch{op: 'add', path: '/metadata/annotations', value: {'driftmend.io/last-good': variables.onCopyOf}}
          ]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
{{ include "driftmend.metadata" (dict "root" . "component" "fallback" "name" $name "more" (dict "driftmend.io/redirects-in" $state)) }}
spec:
  policyName: {{ quote $name }}
  paramRef:
    namespace: {{ quote $state }}
    selector:
      matchLabels: {driftmend.io/ledger: redirect}
    parameterNotFoundAction: Allow
{{- end }}
