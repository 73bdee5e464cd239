# The Grafana dashboard. The chart turns it into JSON, with metrics.prometheusRule.clusterLabel for CLUSTER_LABEL.
# Every query takes the maximum over pods, since two replicas report the same.
uid: driftmend
title: driftmend
schemaVersion: 39
refresh: 1m
time: {from: now-6h, to: now}
templating:
  list:
    - {name: datasource, label: Data source, type: datasource, query: prometheus}
    - name: cluster
      label: Cluster
      type: query
      datasource: &datasource {type: prometheus, uid: "${datasource}"}
      query: label_values(driftmend_last_run_timestamp_seconds, CLUSTER_LABEL)
      refresh: 2
      includeAll: true
      allValue: .*
      current: {text: All, value: $__all}
panels:
  - title: Broken now
    type: stat
    datasource: *datasource
    gridPos: {x: 0, "y": 0, w: 6, h: 4}
    targets:
      - expr: >-
          sum(max by (CLUSTER_LABEL, namespace, check, status)
          (driftmend_findings{CLUSTER_LABEL=~"$cluster", status=~"failed|drifted|unknown"}))
        instant: true
    fieldConfig: &redUnlessZero
      defaults: {thresholds: {mode: absolute, steps: [{color: green}, {color: red, value: 1}]}}
  - title: Halts
    type: stat
    datasource: *datasource
    gridPos: {x: 6, "y": 0, w: 6, h: 4}
    targets:
      - {expr: 'sum(max by (CLUSTER_LABEL, namespace) (driftmend_halts{CLUSTER_LABEL=~"$cluster"}))', instant: true}
    fieldConfig: *redUnlessZero
  - title: Pods on a last good copy
    type: stat
    datasource: *datasource
    gridPos: {x: 12, "y": 0, w: 6, h: 4}
    targets:
      - expr: >-
          sum(max by (CLUSTER_LABEL, object_namespace, kind, name)
          (driftmend_pods_on_last_good{CLUSTER_LABEL=~"$cluster"}))
        instant: true
    fieldConfig:
      defaults: {thresholds: {mode: absolute, steps: [{color: green}, {color: orange, value: 1}]}}
  - title: Since the last run
    type: stat
    datasource: *datasource
    gridPos: {x: 18, "y": 0, w: 6, h: 4}
    targets:
      - expr: >-
          time() - min(max by (CLUSTER_LABEL, namespace)
          (max_over_time(driftmend_last_run_timestamp_seconds{CLUSTER_LABEL=~"$cluster"}[1d])))
        instant: true
    fieldConfig:
      defaults: {unit: s, decimals: 0, thresholds: {mode: absolute, steps: [{color: green}, {color: red, value: 1800}]}}

  - title: Halted sources
    type: table
    datasource: *datasource
    gridPos: {x: 0, "y": 4, w: 12, h: 6}
    targets:
      - expr: >-
          1000 * max by (CLUSTER_LABEL, object_namespace, source, name)
          (driftmend_halted_since_timestamp_seconds{CLUSTER_LABEL=~"$cluster", name!=""})
        instant: true
        format: table
    transformations:
      - id: organize
        options:
          excludeByName: {Time: true}
          indexByName: {CLUSTER_LABEL: 0, object_namespace: 1, source: 2, name: 3, Value: 4}
          renameByName: {object_namespace: Namespace, source: Source, name: Workload that failed, Value: Since}
    fieldConfig:
      defaults: {noValue: Nothing is halted}
      overrides: [{matcher: {id: byName, options: Since}, properties: [{id: unit, value: dateTimeFromNow}]}]
  - title: Webhooks that cannot be called
    type: table
    datasource: *datasource
    gridPos: {x: 12, "y": 4, w: 12, h: 6}
    targets:
      - expr: max by (CLUSTER_LABEL, name, part, fails) (driftmend_broken_webhooks{CLUSTER_LABEL=~"$cluster", name!=""})
        instant: true
        format: table
    transformations:
      - id: organize
        options:
          excludeByName: {Time: true, Value: true}
          indexByName: {CLUSTER_LABEL: 0, name: 1, part: 2, fails: 3}
          renameByName: {name: Configuration, part: Webhook, fails: Fails}
    fieldConfig:
      defaults: {noValue: All can be called}

  - title: Certificates by time left
    type: bargauge
    datasource: *datasource
    gridPos: {x: 0, "y": 10, w: 12, h: 7}
    targets:
      - expr: >-
          sort(bottomk(10, min by (CLUSTER_LABEL, name)
          (driftmend_certificate_expiry_timestamp_seconds{CLUSTER_LABEL=~"$cluster"}) - time())) / 86400
        instant: true
        legendFormat: "{{CLUSTER_LABEL}} {{name}}"
    options: &bars {orientation: horizontal, displayMode: basic, namePlacement: top, reduceOptions: {calcs: [lastNotNull]}}
    fieldConfig:
      defaults:
        unit: "suffix: days"
        decimals: 0
        min: 0
        max: 365
        thresholds: {mode: absolute, steps: [{color: red}, {color: orange, value: 7}, {color: green, value: 30}]}
  - title: Stale workloads by namespace
    type: bargauge
    datasource: *datasource
    gridPos: {x: 12, "y": 10, w: 12, h: 7}
    targets:
      - expr: >-
          sort_desc(count by (CLUSTER_LABEL, object_namespace) (group by (CLUSTER_LABEL, object_namespace, kind, name)
          (driftmend_stale_workloads{CLUSTER_LABEL=~"$cluster", name!=""})))
        instant: true
        legendFormat: "{{CLUSTER_LABEL}} {{object_namespace}}"
    options: *bars
    fieldConfig:
      defaults: {min: 0, color: {mode: fixed, fixedColor: orange}}

  - title: Faults by check
    type: timeseries
    datasource: *datasource
    gridPos: {x: 0, "y": 17, w: 12, h: 7}
    targets:
      - expr: >-
          sum by (check) (max by (CLUSTER_LABEL, namespace, check, status)
          (driftmend_findings{CLUSTER_LABEL=~"$cluster", status=~"failed|drifted|unknown"}))
        legendFormat: "{{check}}"
    fieldConfig:
      defaults: {min: 0, decimals: 0, custom: {lineInterpolation: stepAfter, fillOpacity: 15}}
  - title: Time to repair, 90th percentile
    description: From a change until the first write that answered it. Only watch mode measures this.
    type: timeseries
    datasource: *datasource
    gridPos: {x: 12, "y": 17, w: 12, h: 7}
    targets:
      - expr: >-
          histogram_quantile(0.9, sum by (check, le)
          (increase(driftmend_event_to_repair_seconds_bucket{CLUSTER_LABEL=~"$cluster"}[1h]))) > 0
        legendFormat: "{{check}}"
    fieldConfig:
      defaults: {unit: s, min: 0}
