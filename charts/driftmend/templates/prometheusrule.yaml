{{- if .Values.metrics.prometheusRule.enabled }}
{{- $rule := .Values.metrics.prometheusRule }}
{{- $only := empty $rule.selector | ternary "" (printf "{%s}" $rule.selector) }}
{{- $minutes := int $rule.noSuccessMinutes }}
{{- $hours := int $rule.repeatedRepairsHours }}
{{- /* After helm upgrade --reuse-values, newer values are absent. */}}
{{- $cluster := $rule.clusterLabel | default "cluster" }}
{{- $brokenMinutes := int ($rule.brokenWebhookMinutes | default 10) }}
{{- $staleHours := int ($rule.staleWorkloadHours | default 24) }}
{{- /* Alerts drop the pod's own labels, so that a new pod does not raise them anew. A scrape sets namespace to driftmend's own. */}}
{{- $installation := printf "%s, namespace" $cluster }}
{{- $object := printf "%s, kind, object_namespace, name" $installation }}
{{- /* A series that names its cluster knows better than this release. */}}
{{- $labels := dict }}
{{- with .Values.clusterName }}
  {{- $_ := set $labels $cluster (printf "{{ or $labels.%s %q }}" $cluster .) }}
{{- end }}
{{- $warning := merge (dict "severity" "warning") $labels | toJson }}
{{- $critical := merge (dict "severity" "critical") $labels | toJson }}
{{- $runbook := $rule.runbookURL | default "https://github.com/driftmend/driftmend/blob/main/docs/operate.md" }}
{{- /* A halt fails every run, and has an alert of its own. It does not excuse a failure of another check. */}}
{{- $otherFaults := printf "driftmend_findings{%s} > 0" (compact (list `check!="revision",status=~"failed|drifted|unknown"` $rule.selector) | join ",") }}
{{- $unlessHalted := printf "unless on (%s) (driftmend_halts%s > 0 unless on (%s) %s)" $installation $only $installation $otherFaults }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "driftmend.metadata" (dict "root" . "name" (include "driftmend.name" .) "namespace" .Release.Namespace "more" $rule.labels) }}
spec:
  groups:
    - name: driftmend
      rules:
        - alert: DriftmendNotRunning
          # The range remembers a pod that has gone, for a week.
          expr: {{ printf "time() - max by (%s) (max_over_time(driftmend_last_run_timestamp_seconds%s[7d])) > %d" $installation $only (mul 60 $minutes) | quote }}
          labels: {{ $critical }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendnotrunning" | quote }}
            summary: driftmend has not run for {{ $minutes }} minutes, so nothing is being repaired.
            description: Run kubectl -n {{ .Release.Namespace }} get pods,events to see why its pod does not start or finish.
        - alert: DriftmendNoRecentSuccess
          expr: {{ printf "time() - max by (%s) (driftmend_last_success_timestamp_seconds%s) > %d %s" $installation $only (mul 60 $minutes) $unlessHalted | quote }}
          labels: {{ $warning }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendnorecentsuccess" | quote }}
            summary: No driftmend run has succeeded for {{ $minutes }} minutes.
            description: Something is wrong that it cannot repair, or its pod cannot start. Read the log of its last pod in namespace {{ .Release.Namespace }}.
        - alert: DriftmendNeverSucceeded
          {{- /* absent alone is silent about one cluster while another has a success. */}}
          {{- $ran := printf "group by (%s) (driftmend_last_run_timestamp_seconds%s)" $installation $only }}
          {{- $succeeded := printf "driftmend_last_success_timestamp_seconds%s" $only }}
          expr: {{ printf "(%s unless on (%s) %s %s) or (absent(%s) unless on () %s)" $ran $installation $succeeded $unlessHalted $succeeded $ran | quote }}
          for: {{ $minutes }}m
          labels: {{ $warning }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendneversucceeded" | quote }}
            summary: Prometheus knows of no successful driftmend run.
            description: Every run has failed, none has started, or its metrics do not arrive. Look at its pods in namespace {{ .Release.Namespace }}.
        - alert: DriftmendRestartsHalted
          {{- /* The count alone is all that an older image has. */}}
          {{- $named := printf "max by (%s, source_kind, source) (driftmend_halted_sources%s) > 0" $object $only }}
          expr: {{ printf "%s or on (%s) max by (%s) (driftmend_halts%s) > 0" $named $installation $installation $only | quote }}
          labels: {{ $critical }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendrestartshalted" | quote }}
            summary: >-
              {{ `{{ if $labels.name }}The rollout of {{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} failed after {{ $labels.source_kind }} {{ $labels.source }} changed` -}}
              {{ `{{ else }}A rollout failed after a Secret or ConfigMap changed{{ end }}` }}, and driftmend rolls nothing else onto it.
            {{- /* One that names a workload may be routed to its team, which cannot read the ledger. */}}
            description: >-
              {{ `{{ if $labels.name }}Run driftmend explain -n {{ $labels.object_namespace }} {{ $labels.kind | toLower }}/{{ $labels.name }}.` }}
              Correct the data, or lift the halt with a new value of the workload's annotation driftmend.io/resume.
              {{- `{{ else }}` }}Run driftmend status. Correct the data, or lift the halt with driftmend resume.{{ `{{ end }}` }}
        # A revision repair follows every edit of a source, so several are no sign of a fight.
        - alert: DriftmendRepeatedRepair
          {{- $repairs := printf "driftmend_last_repair_timestamp_seconds{%s}" (compact (list "check!=\"revision\"" $rule.selector) | join ",") }}
          # Each repair leaves its own time as the value. Only fresh values count, so an old repair drops out.
          expr: {{ printf "changes((max by (%s, check) (max_over_time(%s[2m])) > time() - 600)[%dh:1m]) + 1 >= %d" $object $repairs $hours (int $rule.repeatedRepairs) | quote }}
          labels: {{ $warning }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendrepeatedrepair" | quote }}
            summary: {{ printf "driftmend repaired {{ $labels.kind }} {{ $labels.name }} {{ $value }} times in %d hours." $hours | quote }}
            description: Something keeps undoing the repair. The object's managedFields name its writers.
        - alert: DriftmendWebhookBroken
          expr: {{ printf "max by (%s, part, fails) (driftmend_broken_webhooks%s) > 0" $object $only | quote }}
          for: {{ $brokenMinutes }}m
          {{- /* One that fails open refuses no request. */}}
          labels: {{ merge (dict "severity" `{{ if eq $labels.fails "closed" }}critical{{ else }}warning{{ end }}`) $labels | toJson }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendwebhookbroken" | quote }}
            summary: >-
              {{ `{{ if $labels.name }}The API server cannot call {{ with $labels.part }}{{ . }}{{ else }}the webhook{{ end }} of {{ $labels.kind }} {{ $labels.name }}, which fails {{ $labels.fails }}.` -}}
              {{ `{{ else }}The API server cannot call {{ $value }} more webhooks.{{ end }}` }}
            description: Run driftmend check --installed {{ .Release.Namespace }} for the cause and the cure. driftmend repairs only the bundles that its config lists.
        # In the next two, the range bridges a restart of the pod or a run that could not see, which would begin the wait anew.
        - alert: DriftmendCertificateExpiring
          expr: {{ printf "max by (%s) (max_over_time(driftmend_expiring_certificates%s[10m])) > 0" $object $only | quote }}
          for: 30m
          labels: {{ $warning }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendcertificateexpiring" | quote }}
            summary: >-
              {{ `{{ if $labels.name }}{{ $labels.kind }} {{ $labels.name }} relies{{ else }}{{ $value }} more objects rely{{ end }}` }} on a certificate that is near its end.
            description: Run driftmend check --installed {{ .Release.Namespace }} for the certificate and its date. Have it renewed, and see that the pods load the new one.
        - alert: DriftmendWorkloadStale
          expr: {{ printf "max by (%s, source_kind, source) (max_over_time(driftmend_stale_workloads%s[10m])) > 0" $object $only | quote }}
          for: {{ $staleHours }}h
          labels: {{ $warning }}
          annotations:
            runbook_url: {{ print $runbook "#driftmendworkloadstale" | quote }}
            summary: >-
              {{ `{{ if $labels.name }}{{ $labels.kind }} {{ $labels.object_namespace }}/{{ $labels.name }} has run on old values of {{ $labels.source_kind }} {{ $labels.source }}` -}}
              {{ `{{ else }}More workloads than the metrics can name have run on old values{{ end }}` }} for {{ $staleHours }} hours.
            description: >-
              Something holds its restart back, such as a pause, a window or a halt. Run driftmend
              {{ `{{ if $labels.name }}explain -n {{ $labels.object_namespace }} {{ $labels.kind | toLower }}/{{ $labels.name }}{{ else }}` }}check --installed {{ .Release.Namespace }}{{ `{{ end }}` }} to see what.
{{- end }}
