# Every section, with values that differ from the defaults. Grüße.
apiVersion: driftmend.io/v1
kind: Config
namespaces: [shop, kube-system]
audit: false
presets:
  - name: kapp-controller
    namespace: carvel
caBundles:
  - target: apiservice/v1beta1.metrics.k8s.io
    secret: kube-system/metrics-tls
    key: ca.crt
    restartStale: true
    optional: true
  - target: crd/widgets.example.com
    servedBy: shop/statefulset/widgets
  - target: validatingwebhookconfiguration/policy
    secret: shop/policy-tls
    ca: shop/configmap/policy-ca
webhooks:
  - target: validatingwebhookconfiguration/policy
    workload: shop/deployment/policy
    probe:
      resource: configmaps
      object: {apiVersion: v1, kind: ConfigMap, metadata: {name: probe, namespace: shop}, immutable: true}
      expect: denied
apis:
  - apiService: v1beta1.metrics.k8s.io
    workload: kube-system/deployment/metrics-server
    versionAnnotation: example.com/version
sidecars:
  - workload: shop/deployment/web
    container: proxy
    source: secret/proxy-config
    expect:
      - file: /etc/proxy/ca.crt
        containsKey: caCerts
      - http: {port: 9901, path: /config_hash}
        sha256OfKey: proxy.yaml
      - log: {}
        matches: "config loaded"
    repair:
      - touch: configmap/proxy-config
      - exec: [kill, -HUP, "1"]
      - evict: {}
revisions:
  selector: tier=web
  track: resourceVersion
restarts:
  maxConcurrent: 0
  maxPerRun: 20
  canary: false
  soak: 1m30s
  windows:
    - start: "0 2 * * 1-5"
      duration: 2h
      timeZone: Europe/Berlin
compat:
  reloader: true
