{{/* The twin of checks/revision/needs.go, which gives the reason for each permission. */}}
{{- define "driftmend.needs.revision" }}
{{- if .config.revisions.enabled }}
  {{- range $namespace := .searched }}
- {verbs: [get], resources: [secrets, configmaps], namespace: {{ quote $namespace }}}
    {{- range include "driftmend.workloadResources" . | fromYamlArray }}
- {verbs: [list], resources: [{{ . }}], namespace: {{ quote $namespace }}}
      {{- include "driftmend.needs.roll" (dict "resource" . "namespace" $namespace) }}
    {{- end }}
- {verbs: [get], resources: [secretproviderclasses.secrets-store.csi.x-k8s.io], namespace: {{ quote $namespace }}}
- verbs: [list]
  resources: [secretproviderclasspodstatuses.secrets-store.csi.x-k8s.io]
  namespace: {{ quote $namespace }}
    {{- if $.config.fallback }}
- {verbs: [list], resources: [mutatingadmissionpolicybindings.admissionregistration.k8s.io]}
- {verbs: [create, patch, delete], resources: [secrets, configmaps], namespace: {{ quote $namespace }}, forRepair: true}
    {{- end }}
    {{- if or ($.config.compat).reloader ($.config.compat).reloaderAutoAll }}
- {verbs: [list], resources: [cronjobs.batch, jobs.batch], namespace: {{ quote $namespace }}}
    {{- end }}
  {{- end }}
  {{- if not .config.namespaces }}
- {verbs: [get], resources: [nodes]}
- {verbs: [list], resources: [namespaces]}
  {{- end }}
{{- end }}
{{- end }}
