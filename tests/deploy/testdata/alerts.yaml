# For promtool. Series have one sample a minute, and the clock starts at 0.
rule_files: [rules.yaml]
tests:
  - name: healthy, through a restart of the resident pod
    interval: 1m
    input_series:
      - {series: 'driftmend_last_success_timestamp_seconds{pod="a"}', values: "0+60x40 stale"}
      - {series: 'driftmend_last_success_timestamp_seconds{pod="b"}', values: "_x45 2700+60x60"}
      - {series: driftmend_halts, values: "0x100"}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[100m])', eval_time: 100m, exp_samples: []}

  - name: runs stop succeeding after ten minutes
    interval: 1m
    input_series:
      - {series: driftmend_last_success_timestamp_seconds, values: "0+60x10 600x60"}
    alert_rule_test:
      - {alertname: DriftmendNoRecentSuccess, eval_time: 39m}
      - alertname: DriftmendNoRecentSuccess
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendnorecentsuccess
              summary: No driftmend run has succeeded for 30 minutes.
              description: Something is wrong that it cannot repair, or its pod cannot start. Read the log of its last pod in namespace driftmend.

  - name: no run ever succeeds
    interval: 1m
    input_series:
      - {series: driftmend_last_run_timestamp_seconds, values: "0+60x40"}
    alert_rule_test:
      - {alertname: DriftmendNeverSucceeded, eval_time: 29m}
      - alertname: DriftmendNeverSucceeded
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendneversucceeded
              summary: Prometheus knows of no successful driftmend run.
              description: Every run has failed, none has started, or its metrics do not arrive. Look at its pods in namespace driftmend.

  - name: the pod goes after ten minutes, and its series with it
    interval: 1m
    input_series:
      - {series: driftmend_last_run_timestamp_seconds, values: "0+60x10 stale"}
    alert_rule_test:
      - {alertname: DriftmendNotRunning, eval_time: 39m}
      - alertname: DriftmendNotRunning
        eval_time: 41m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendnotrunning
              summary: driftmend has not run for 30 minutes, so nothing is being repaired.
              description: Run kubectl -n driftmend get pods,events to see why its pod does not start or finish.

  - name: a team's halt raises its own alert alone, and hides no other check's failure
    interval: 1m
    input_series:
      - {series: 'driftmend_last_run_timestamp_seconds{cluster="east"}', values: "0+60x60"}
      - {series: 'driftmend_last_success_timestamp_seconds{cluster="east"}', values: "0x60"}
      - {series: 'driftmend_halts{cluster="east"}', values: "1x60"}
      - {series: 'driftmend_findings{cluster="east",check="revision",status="failed"}', values: "1x60"}
      - {series: 'driftmend_findings{cluster="east",check="ca-bundle",status="failed"}', values: "0x50 1x10"}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 45m
        exp_samples:
          - {labels: 'ALERTS{alertname="DriftmendRestartsHalted",alertstate="firing",cluster="east",severity="critical"}', value: 1}
      - expr: count(ALERTS{alertname="DriftmendNoRecentSuccess"})
        eval_time: 55m
        exp_samples:
          - {labels: '{}', value: 1}

  - name: a halt, until it is lifted
    interval: 1m
    input_series:
      - {series: driftmend_halts, values: "0 0 1 1 0"}
    alert_rule_test:
      - {alertname: DriftmendRestartsHalted, eval_time: 1m}
      - {alertname: DriftmendRestartsHalted, eval_time: 4m}
      - alertname: DriftmendRestartsHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendrestartshalted
              summary: A rollout failed after a Secret or ConfigMap changed, and driftmend rolls nothing else onto it.
              description: Run driftmend status. Correct the data, or lift the halt with driftmend resume.

  - name: one bundle is repaired at minutes 10, 70 and 130
    interval: 1m
    input_series:
      # Two pods share the three repairs.
      - series: 'driftmend_last_repair_timestamp_seconds{pod="a",check="ca-bundle",kind="APIService",name="fought"}'
        values: "_x10 600x59 4200x20 stale"
      - series: 'driftmend_last_repair_timestamp_seconds{pod="b",check="ca-bundle",kind="APIService",name="fought"}'
        values: "_x130 7800x400"
      # Three repairs, but never within six hours.
      - series: 'driftmend_last_repair_timestamp_seconds{check="ca-bundle",kind="APIService",name="rare"}'
        values: "0x399 24000x9 24600x120"
      - series: 'driftmend_last_repair_timestamp_seconds{check="revision",kind="Deployment",object_namespace="shop",name="edited-often"}'
        values: "0+60x530"
    alert_rule_test:
      - {alertname: DriftmendRepeatedRepair, eval_time: 125m}
      - {alertname: DriftmendRepeatedRepair, eval_time: 420m}
      - alertname: DriftmendRepeatedRepair
        eval_time: 135m
        exp_alerts:
          - exp_labels: {severity: warning, check: ca-bundle, kind: APIService, name: fought}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendrepeatedrepair
              summary: driftmend repaired APIService fought 3 times in 6 hours.
              description: Something keeps undoing the repair. The object's managedFields name its writers.
