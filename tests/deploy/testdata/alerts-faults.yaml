# For promtool: the alerts that name what is wrong, and where. Series have one sample a minute.
rule_files: [rules.yaml]
tests:
  - name: nothing is wrong
    interval: 1m
    input_series:
      - {series: driftmend_last_success_timestamp_seconds, values: "0+60x10"}
      - {series: driftmend_halted_sources, values: "0x10"}
      - {series: driftmend_broken_webhooks, values: "0x10"}
      - {series: driftmend_expiring_certificates, values: "0x10"}
      - {series: driftmend_stale_workloads, values: "0x10"}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}

  - name: a halt keeps its cluster, namespace and source, and fires once
    interval: 1m
    input_series:
      - {series: 'driftmend_halts{cluster="east",namespace="ops",pod="a"}', values: "0 1 1 0"}
      - series: 'driftmend_halted_sources{cluster="east",namespace="ops",pod="a",kind="Deployment",object_namespace="shop",name="web",source_kind="Secret",source="db"}'
        values: "_ 1 1 stale"
    alert_rule_test:
      - {alertname: DriftmendRestartsHalted, eval_time: 3m}
      - alertname: DriftmendRestartsHalted
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east, namespace: ops, kind: Deployment, object_namespace: shop, name: web, source_kind: Secret, source: db}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendrestartshalted
              summary: The rollout of Deployment shop/web failed after Secret db changed, and driftmend rolls nothing else onto it.
              description: Run driftmend explain -n shop deployment/web. Correct the data, or lift the halt with a new value of the workload's annotation driftmend.io/resume.

  - name: a healthy cluster does not hide two that are not
    interval: 1m
    input_series:
      - {series: 'driftmend_last_run_timestamp_seconds{cluster="east"}', values: "0+60x40"}
      - {series: 'driftmend_last_success_timestamp_seconds{cluster="east"}', values: "0+60x40"}
      - {series: 'driftmend_last_success_timestamp_seconds{cluster="west"}', values: "0x40"}
      - {series: 'driftmend_last_run_timestamp_seconds{cluster="north"}', values: "0+60x40"}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 40m
        exp_samples:
          - {labels: 'ALERTS{alertname="DriftmendNoRecentSuccess",alertstate="firing",cluster="west",severity="warning"}', value: 1}
          - {labels: 'ALERTS{alertname="DriftmendNeverSucceeded",alertstate="firing",cluster="north",severity="warning"}', value: 1}

  - name: no metrics arrive at all
    interval: 1m
    input_series:
      - {series: up, values: "1x40"}
    promql_expr_test:
      - expr: ALERTS
        eval_time: 40m
        exp_samples:
          - {labels: 'ALERTS{alertname="DriftmendNeverSucceeded",alertstate="firing",severity="warning"}', value: 1}

  - name: webhooks that stay broken, and one that is down for a deploy
    interval: 1m
    input_series:
      - {series: 'driftmend_broken_webhooks{cluster="east",kind="ValidatingWebhookConfiguration",name="policy",part="pods.example.com",fails="closed"}', values: "1x12"}
      - {series: 'driftmend_broken_webhooks{cluster="east",kind="MutatingWebhookConfiguration",name="mesh",part="inject.example.com",fails="open"}', values: "1x12"}
      - {series: 'driftmend_broken_webhooks{cluster="east",kind="CustomResourceDefinition",name="widgets.example.com",fails="closed"}', values: "1x5 stale"}
      - {series: 'driftmend_broken_webhooks{cluster="west"}', values: "7x12"}
    alert_rule_test:
      - {alertname: DriftmendWebhookBroken, eval_time: 9m}
      - alertname: DriftmendWebhookBroken
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: east, kind: ValidatingWebhookConfiguration, name: policy, part: pods.example.com, fails: closed}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendwebhookbroken
              summary: The API server cannot call pods.example.com of ValidatingWebhookConfiguration policy, which fails closed.
              description: &check Run driftmend check --installed driftmend for the cause and the cure. driftmend repairs only the bundles that its config lists.
          - exp_labels: {severity: warning, cluster: east, kind: MutatingWebhookConfiguration, name: mesh, part: inject.example.com, fails: open}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendwebhookbroken
              summary: The API server cannot call inject.example.com of MutatingWebhookConfiguration mesh, which fails open.
              description: *check
          - exp_labels: {severity: warning, cluster: west}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendwebhookbroken
              summary: The API server cannot call 7 more webhooks.
              description: *check

  - name: a certificate near its end, until it is renewed
    interval: 1m
    input_series:
      - {series: 'driftmend_expiring_certificates{cluster="east",kind="APIService",name="v1beta1.metrics.k8s.io"}', values: "1x40 stale"}
    alert_rule_test:
      - {alertname: DriftmendCertificateExpiring, eval_time: 29m}
      - {alertname: DriftmendCertificateExpiring, eval_time: 52m}
      - alertname: DriftmendCertificateExpiring
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, kind: APIService, name: v1beta1.metrics.k8s.io}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendcertificateexpiring
              summary: APIService v1beta1.metrics.k8s.io relies on a certificate that is near its end.
              description: Run driftmend check --installed driftmend for the certificate and its date. Have it renewed, and see that the pods load the new one.

  - name: a workload is stale for a day, through a restart of the resident pod
    interval: 1m
    input_series:
      - series: 'driftmend_stale_workloads{cluster="east",pod="a",kind="Deployment",object_namespace="shop",name="web",source_kind="Secret",source="db"}'
        values: "1x600 stale"
      - series: 'driftmend_stale_workloads{cluster="east",pod="b",kind="Deployment",object_namespace="shop",name="web",source_kind="Secret",source="db"}'
        values: "_x605 1x900"
      # It waits for a window each night, and is rolled.
      - series: 'driftmend_stale_workloads{cluster="east",kind="Deployment",object_namespace="shop",name="cart",source_kind="Secret",source="db"}'
        values: "1x700 stale _x60 1x740"
    alert_rule_test:
      - {alertname: DriftmendWorkloadStale, eval_time: 23h59m}
      - alertname: DriftmendWorkloadStale
        eval_time: 24h1m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: east, kind: Deployment, object_namespace: shop, name: web, source_kind: Secret, source: db}
            exp_annotations:
              runbook_url: https://example.com/runbook#driftmendworkloadstale
              summary: Deployment shop/web has run on old values of Secret db for 24 hours.
              description: Something holds its restart back, such as a pause, a window or a halt. Run driftmend explain -n shop deployment/web to see what.
