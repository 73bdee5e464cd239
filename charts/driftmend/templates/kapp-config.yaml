{{- if eq .Values.hooks.deployer "kapp" }}
# kapp sends this to no cluster.
apiVersion: kapp.k14s.io/v1alpha1
kind: Config
# Without this rule kapp removes driftmend's labels, which rolls every workload at once, with no canary.
rebaseRules:
  - paths: [[spec, template, metadata, labels, {regex: '^revision\.driftmend\.io/'}]]
    type: copy
    sources: [existing, new]
    resourceMatchers:
      - apiVersionKindMatcher: {apiVersion: apps/v1, kind: Deployment}
      - apiVersionKindMatcher: {apiVersion: apps/v1, kind: StatefulSet}
      - apiVersionKindMatcher: {apiVersion: apps/v1, kind: DaemonSet}
# These put the rest of the app after the pre-hook and before the post-hook.
changeRuleBindings:
  - rules: [upsert after upserting driftmend.io/pre-hook]
    resourceMatchers:
      - notMatcher:
          matcher:
            anyMatcher:
              matchers:
                - hasAnnotationMatcher: {keys: [kapp.k14s.io/change-group.driftmend-pre-hook]}
                - apiGroupKindMatcher: {apiGroup: "", kind: Namespace}
changeGroupBindings:
  - name: driftmend.io/app
    resourceMatchers:
      - notMatcher:
          matcher:
            hasAnnotationMatcher: {keys: [kapp.k14s.io/change-rule.driftmend-post-hook]}
{{- end }}
