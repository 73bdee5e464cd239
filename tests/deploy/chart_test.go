package deploy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestGeneratedFilesAreCurrentAndTheChartLints(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// The generator reads it, and go test's cache must know.
	require.FileExists(t, root+"/docs/config.schema.json")
	for _, helm := range helms {
		s.must(s.Command(s.Cluster.Program(generate), "-check", "-root", root, "-helm", s.Tool(helm)))
		s.must(s.Command(s.Tool(helm), "lint", "--strict", chart,
			"--set=hooks.deployer=helm,metrics.prometheusRule.enabled=true"))
	}
}

func TestDefaultRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	all := s.release(tools.Helm4).render("")
	assert.Equal(t, "driftmend", ofKind[corev1.ServiceAccount](s, all, "ServiceAccount")[0].Name)
	require.Len(t, s.jobs(all), 1)
	cronJob := ofKind[batchv1.CronJob](s, all, "CronJob")[0]
	assert.Equal(t, "driftmend", cronJob.Name)
	assert.Equal(t, "*/5 * * * *", cronJob.Spec.Schedule)
	assert.Equal(t, batchv1.ForbidConcurrent, cronJob.Spec.ConcurrencyPolicy)
	pod := cronJob.Spec.JobTemplate.Spec.Template
	assert.Nil(t, pod.Spec.SecurityContext.RunAsUser)
	assert.Nil(t, pod.Spec.Containers[0].SecurityContext.RunAsUser)
	assert.Equal(t, "false", pod.Labels["sidecar.istio.io/inject"])
	assert.Equal(t, "disabled", pod.Annotations["linkerd.io/inject"])
}

func TestCommandOfEachJob(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const cron, pre, post = "driftmend", "driftmend-pre-hook", "driftmend-post-hook"
	for values, want := range map[string]map[string]string{
		"hooks: {deployer: argocd}": {
			cron: "fix", pre: "fix --no-restarts --lenient", post: "fix --lenient; wait",
		},
		"{mode: none, hooks: {deployer: kapp, strict: true, post: false}}": {pre: "fix --no-restarts --only=ca-bundle"},
		"{readOnly: true, hooks: {deployer: helm}}":                        {cron: "check", post: "wait"},
		"{readOnly: true, hooks: {deployer: helm, strict: true}}": {
			cron: "check", pre: "check --hook", post: "wait",
		},
		`{extraArgs: [--no-wait], metrics: {pushgateway: 'http://gateway.example.com'},
  hooks: {deployer: helm, pre: false}}`: {
			cron: "fix --pushgateway=http://gateway.example.com --no-wait", post: "fix --lenient; wait",
		},
	} {
		got := map[string]string{}
		all := s.release(tools.Helm4).render(values, "--set=stateNamespace=ledger,timeoutSeconds=600")
		for name, job := range s.jobs(all) {
			var commands []string
			for _, container := range append(job.Template.Spec.InitContainers, job.Template.Spec.Containers...) {
				command, shared := strings.CutSuffix(strings.Join(container.Args, " "), " --timeout=600s --state-namespace=ledger")
				assert.True(t, shared, "%s runs %s", name, command)
				commands = append(commands, command)
			}
			got[name] = strings.Join(commands, "; ")
			longestRun := 600 * len(commands) * int(*job.BackoffLimit+1)
			assert.Greater(t, int(*job.ActiveDeadlineSeconds), longestRun, "the deadline of %s", name)
			assert.Nil(t, job.TTLSecondsAfterFinished)
		}
		assert.Equal(t, want, got, values)
	}
}

func TestValuesReachEveryPod(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	digest := "sha256:" + strings.Repeat("a", 64)
	values := `
image: {repository: "registry.example.com:5000/tools/driftmend", tag: "1.10", digest: "` + digest + `"}
imagePullSecrets: [{name: pull}]
tolerations: [{key: infra, operator: Exists}]
nodeSelector: {pool: infra}
affinity: {podAntiAffinity: {}}
priorityClassName: high
commonLabels: {team: "true", app.kubernetes.io/name: hijacked}
podLabels: {egress: allowed}
podAnnotations: {note: "a: b # {{ c }}"}
resources: {limits: {memory: 1Gi}}
extraEnv: [{name: DRIFTMEND_LOG_FORMAT, value: json}]
extraVolumes: [{name: ca, configMap: {name: ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/ssl/certs}]
hooks: {deployer: argocd}`
	all := s.release(tools.Helm3).render(values)
	for _, object := range all {
		assert.Equal(t, "true", object.GetLabels()["team"], object.GetName())
	}
	resident := s.release(tools.Helm4).render(values, "--set=mode=resident")
	pods := []corev1.PodTemplateSpec{ofKind[appsv1.Deployment](s, resident, "Deployment")[0].Spec.Template}
	for _, job := range s.jobs(all) {
		pods = append(pods, job.Template)
	}
	require.Len(t, pods, 4)
	for _, pod := range pods {
		labels := map[string]string{"team": "true", "egress": "allowed", "app.kubernetes.io/name": "driftmend"}
		assert.Subset(t, pod.Labels, labels)
		assert.Equal(t, "a: b # {{ c }}", pod.Annotations["note"])
		assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, pod.Spec.ImagePullSecrets)
		assert.Equal(t, []corev1.Toleration{{Key: "infra", Operator: corev1.TolerationOpExists}}, pod.Spec.Tolerations)
		assert.Equal(t, "infra", pod.Spec.NodeSelector["pool"])
		assert.NotNil(t, pod.Spec.Affinity)
		assert.Equal(t, "high", pod.Spec.PriorityClassName)
		assert.Len(t, pod.Spec.Volumes, 1)
		for _, container := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
			assert.Equal(t, "registry.example.com:5000/tools/driftmend:1.10@"+digest, container.Image)
			assert.Equal(t, "1Gi", container.Resources.Limits.Memory().String())
			assert.Contains(t, container.Env, corev1.EnvVar{Name: "DRIFTMEND_LOG_FORMAT", Value: "json"})
			assert.Len(t, container.VolumeMounts, 1)
		}
	}
}

func TestLongestReleaseNamesGiveValidAndDistinctNames(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	// They have Helm's 53 characters, and a separator where the name is cut.
	stem := strings.Repeat("a", 42) + "-" + strings.Repeat("b", 9)
	var rendered string
	for _, name := range []string{stem + "1", stem + "2", strings.Repeat("c", 43) + ".driftmend"} {
		rendered += release{s, tools.Helm4, name}.run("template", "hooks: {deployer: argocd}") + "\n"
	}
	all, names := s.parse(rendered), sets.New[string]()
	for _, object := range all {
		names.Insert(fmt.Sprint(object.GetKind(), object.GetNamespace(), object.GetName()))
	}
	assert.Equal(t, len(all), names.Len())
	s.kubectl("create", "--dry-run=server", "--filename", s.file("all.yaml", rendered))
}

func TestBadValuesAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	i := 0
	for values, want := range map[string]string{
		"shedule: '@hourly'":                                 "shedule",
		"schedule: '5 minutes'":                              "schedule",
		"schedule: '@every 10s'":                             "@every needs mode: resident",
		"timeoutSeconds: 3m":                                 "timeoutSeconds",
		"image: {tag: 1.10}":                                 "tag",
		"image: {repository: 'example.com/driftmend:1'}":     "repository",
		"hooks: {deployer: flux}":                            "deployer",
		"{mode: watch, readOnly: true}":                      "readOnly needs mode: cronjob",
		"{mode: resident, readOnly: true}":                   "readOnly needs mode: cronjob",
		"metrics: {podMonitor: {enabled: true}}":             "needs mode: resident",
		"config: {restarts: {maxConcurent: 1}}":              "maxConcurent",
		"config: 'namespace: [shop]'":                        `unknown key "namespace"`,
		"config: '# nothing yet'":                            "config: it is empty",
		"config: 'namespaces: [shop'":                        "config: error converting YAML",
		`config: "audit: true\n---\naudit: false"`:           "a second document",
		`config: "a\0u\0"`:                                   "not UTF-8",
		"config: 'presets: [{name: istio}]'":                 `unknown preset "istio"`,
		"config: 'caBundles: [{target: crd/a, secret: b}]'":  `"b" is not of the form NAMESPACE/NAME`,
		"config: 'caBundles: [{target: x/a, secret: b/c}]'":  "knows no kind",
		"config: '# " + strings.Repeat("long ", 30000) + "'": "over 130,000 bytes",
	} {
		i++
		_, err := s.release(helms[i%len(helms)]).try("template", values)
		assert.ErrorContains(t, err, want)
	}
}

// The reference shows values.yaml, so it lacks whatever only the schema knows.
func TestEveryValueHasItsDefaultWrittenOut(t *testing.T) {
	t.Parallel()
	type schema struct{ Properties map[string]schema }
	var visit func(path string, section schema, defaults []byte)
	visit = func(path string, section schema, defaults []byte) {
		var values map[string]json.RawMessage
		require.NoError(t, yaml.Unmarshal(defaults, &values))
		for name, value := range section.Properties {
			// Helm itself gives these two to a subchart.
			if path+name != "global" && path+name != "enabled" && assert.Contains(t, values, name, path) &&
				len(value.Properties) > 0 && name != "config" {
				visit(path+name+".", value, values[name])
			}
		}
	}
	source, schemaErr := os.ReadFile(chart + "/values.schema.json")
	defaults, valuesErr := os.ReadFile(chart + "/values.yaml")
	var all schema
	require.NoError(t, errors.Join(schemaErr, valuesErr, yaml.Unmarshal(source, &all)))
	require.NotEmpty(t, all.Properties)
	visit("", all, defaults)
}

func TestHooksNeverPush(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	all := s.release(tools.Helm4).render(`
hooks: {deployer: argocd}
extraEnv: [{name: DRIFTMEND_PUSHGATEWAY, value: 'http://gateway.example.com'}]`)
	assert.Contains(t, ofKind[batchv1.CronJob](s, all, "CronJob")[0].Spec.JobTemplate.Spec.Template.Spec.Containers[0].Env,
		corev1.EnvVar{Name: "DRIFTMEND_PUSHGATEWAY", Value: "http://gateway.example.com"})
	hooks := ofKind[batchv1.Job](s, all, "Job")
	require.Len(t, hooks, 2)
	for _, hook := range hooks {
		assert.NotContains(t, hook.String(), "PUSHGATEWAY", hook.Name)
	}
}

func TestAConfigCanNameTheNamespaceOfItsRelease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const config = `{namespaces: ["%s"], sidecars: [{workload: "%[1]s/deployment/web", ` +
		`container: proxy, expect: [{exec: [echo, "{{ .Values }}"]}]}]}`
	for i, form := range []string{"config: %s", "config: '%s'"} {
		render := func(namespace string) string {
			return s.release(helms[i]).run("template", fmt.Sprintf(form, fmt.Sprintf(config, namespace)))
		}
		// The quotes differ, where YAML needs them only around braces.
		unquoted := strings.NewReplacer(`'`, "")

		rendered := render("{{ .Release.Namespace }}")

		assert.Equal(t, unquoted.Replace(render(s.StateNamespace)), unquoted.Replace(rendered))
		assert.Contains(t, rendered, "{{ .Values }}", "other braces stay text")
	}
}

func TestTheKappConfigOfTheChartKeepsOurLabels(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	settings, err := os.ReadFile(root + "/jobs/settings/kapp.yaml")
	require.NoError(t, err)
	_, rule, found := strings.Cut(string(settings), "rebaseRules:")
	require.True(t, found)

	assert.Contains(t, s.release(tools.Helm4).run("template", "hooks: {deployer: kapp}"), "rebaseRules:"+rule)
}

func TestAnUpgradeDoesNotDropTheConfig(t *testing.T) {
	t.Parallel()
	for _, helm := range helms {
		s := newSite(t)
		r := s.release(helm)
		r.run("install", fmt.Sprintf("{cronJob: {suspend: true}, config: {namespaces: [%s]}}", s.Namespace))

		_, err := r.try("upgrade", "cronJob: {suspend: true}")

		assert.ErrorContains(t, err, "this upgrade would drop it")
		r.run("upgrade", `{cronJob: {suspend: true}, config: "{}"}`)
		r.uninstall()
	}
}

func TestAPodIsToldOfItsLimitOnMemoryUnlessTheValuesSayOtherwise(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	fromLimit := corev1.EnvVar{Name: "GOMEMLIMIT", ValueFrom: &corev1.EnvVarSource{
		ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits.memory", Divisor: resource.MustParse("1")},
	}}
	for values, want := range map[string][]corev1.EnvVar{
		"{}":              {fromLimit},
		"resources: null": nil,
		"extraEnv: [{name: GOMEMLIMIT, value: 100MiB}]": {{Name: "GOMEMLIMIT", Value: "100MiB"}},
	} {
		job := ofKind[batchv1.CronJob](s, s.release(tools.Helm4).render(values), "CronJob")[0]
		assert.Equal(t, want, job.Spec.JobTemplate.Spec.Template.Spec.Containers[0].Env, values)
	}
}
