{{/*
What several checks need. An object is a dict of resource, namespace and name, as driftmend.reference gives it.
With no name it stands for all of its kind.
*/}}

{{- define "driftmend.holderResources" -}}
[apiservices.apiregistration.k8s.io, customresourcedefinitions.apiextensions.k8s.io,
  mutatingwebhookconfigurations.admissionregistration.k8s.io,
  validatingwebhookconfigurations.admissionregistration.k8s.io]
{{- end }}

{{- define "driftmend.workloadResources" -}}
[deployments.apps, statefulsets.apps, daemonsets.apps, rollouts.argoproj.io]
{{- end }}

{{/* Takes an object. */}}
{{- define "driftmend.needs.get" }}
- {verbs: [get], resources: [{{ .resource }}], namespace: {{ quote .namespace }}, name: {{ quote .name }}}
{{- end }}

{{/* Takes an object. */}}
{{- define "driftmend.needs.patch" }}
- verbs: [patch]
  resources: [{{ .resource }}]
  namespace: {{ quote .namespace }}
  name: {{ quote .name }}
  forRepair: true
{{- end }}

{{/* For a check that reports on a holder. The API accepts Events about cluster-scoped objects only in default. */}}
{{- define "driftmend.needs.holderEvents" }}
- {verbs: [create], resources: [events], namespace: default, forRepair: true}
{{- end }}

{{/* Takes a namespace. The twin of backend.NeedEndpoints. */}}
{{- define "driftmend.needs.endpoints" }}
- {verbs: [get], resources: [services], namespace: {{ quote . }}}
- {verbs: [list], resources: [endpointslices.discovery.k8s.io], namespace: {{ quote . }}}
{{- end }}

{{/* Takes a workload. The twin of Needs.Follow, with the Events about the workload. */}}
{{- define "driftmend.needs.follow" }}
{{- include "driftmend.needs.get" . }}
{{- if has .resource (list "deployments.apps" "rollouts.argoproj.io") }}
- {verbs: [list], resources: [pods, replicasets.apps], namespace: {{ quote .namespace }}}
{{- else }}
- {verbs: [list], resources: [pods, controllerrevisions.apps], namespace: {{ quote .namespace }}}
{{- end }}
{{- if eq .resource "rollouts.argoproj.io" }}
# Its workloadRef may name any Deployment.
- {verbs: [get], resources: [deployments.apps], namespace: {{ quote .namespace }}}
{{- end }}
- {verbs: [create], resources: [events], namespace: {{ quote .namespace }}, forRepair: true}
{{- end }}

{{/* Takes a workload. The twin of Needs.Roll. */}}
{{- define "driftmend.needs.roll" }}
{{- include "driftmend.needs.follow" . }}
{{- include "driftmend.needs.patch" . }}
- {verbs: [get], resources: [namespaces], name: {{ quote .namespace }}}
- {verbs: [list], resources: [events], namespace: {{ quote .namespace }}}
- {verbs: [create], resources: [pods/eviction], namespace: {{ quote .namespace }}, forRepair: true}
- {restarts: true}
{{- end }}
