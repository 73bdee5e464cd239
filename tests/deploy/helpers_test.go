package deploy

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// release is the chart under one version of Helm, in the site's state namespace.
type release struct {
	site
	helm tools.Tool
	name string
}

func (s site) release(helm tools.Tool) release { return release{s, helm, "driftmend"} }

// try runs a Helm command that takes the chart, with values as YAML.
func (r release) try(command, values string, flags ...string) (string, error) {
	args := []string{command, r.name, chart, "--namespace", r.StateNamespace, "--values", r.file("values.yaml", values)}
	args = append(args, flags...)
	return output(r.Command(r.Tool(r.helm), args...))
}

func (r release) run(command, values string, flags ...string) string {
	r.t.Helper()
	stdout, err := r.try(command, values, flags...)
	require.NoError(r.t, err)
	return stdout
}

func (r release) render(values string, flags ...string) manifests {
	r.t.Helper()
	return r.parse(r.run("template", values, flags...))
}

func (r release) uninstall() {
	r.t.Helper()
	r.must(r.Command(r.Tool(r.helm), "uninstall", r.name, "--namespace", r.StateNamespace))
}

// identities lists the release's ServiceAccounts, roles and bindings in the whole cluster.
func (r release) identities() []string {
	r.t.Helper()
	roles := r.kubectl("get", "clusterroles,clusterrolebindings,roles,rolebindings", "--all-namespaces", "--output=name")
	accounts := r.kubectl("get", "serviceaccounts", "--namespace", r.StateNamespace, "--output=name",
		"--selector=app.kubernetes.io/name=driftmend")
	foreign := func(name string) bool { return !strings.Contains(name, "/"+r.StateNamespace+":") }
	ours := slices.DeleteFunc(strings.Fields(roles), foreign)
	return append(ours, strings.Fields(accounts)...)
}

type manifests []*unstructured.Unstructured

func (s site) parse(text string) (all manifests) {
	s.t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		require.NoError(s.t, err)
		if object.Object != nil {
			all = append(all, object)
		}
	}
}

// ofKind converts the manifests of some kinds, and fails on a field that T lacks.
func ofKind[T any](s site, all manifests, kinds ...string) (typed []T) {
	s.t.Helper()
	for _, object := range all {
		if slices.Contains(kinds, object.GetKind()) {
			var into T
			require.NoError(s.t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &into, true))
			typed = append(typed, into)
		}
	}
	return typed
}

// jobs returns the spec of the CronJob and of each hook, by name.
func (s site) jobs(all manifests) map[string]batchv1.JobSpec {
	s.t.Helper()
	specs := map[string]batchv1.JobSpec{}
	for _, job := range ofKind[batchv1.Job](s, all, "Job") {
		specs[job.Name] = job.Spec
	}
	for _, cronJob := range ofKind[batchv1.CronJob](s, all, "CronJob") {
		specs[cronJob.Name] = cronJob.Spec.JobTemplate.Spec
	}
	return specs
}

// ending is how a Job ended.
type ending struct {
	// verdict is Complete, or the reason of the failure.
	verdict string
	// containers holds the last container of each pod.
	containers []corev1.ContainerStateTerminated
}

func (s site) waitForJob(namespace, name string) (end ending) {
	s.t.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	s.Eventually("Job "+name+" has ended", func() bool {
		s.Get(job)
		for _, condition := range job.Status.Conditions {
			switch condition.Type {
			case batchv1.JobComplete:
				end.verdict = string(batchv1.JobComplete)
			case batchv1.JobFailed:
				end.verdict = condition.Reason
			}
		}
		return end.verdict != ""
	})
	ofJob := metav1.ListOptions{LabelSelector: batchv1.ControllerUidLabel + "=" + string(job.UID)}
	pods, err := s.Cluster.Kube.CoreV1().Pods(namespace).List(s.t.Context(), ofJob)
	require.NoError(s.t, err)
	for _, pod := range pods.Items {
		for _, status := range pod.Status.ContainerStatuses {
			if status.State.Terminated != nil {
				end.containers = append(end.containers, *status.State.Terminated)
				s.t.Logf("pod %s:\n%s", pod.Name, s.Logs(&pod, status.Name))
			}
		}
	}
	return end
}

// runNow runs the release's CronJob once.
func (r release) runNow(job string) ending {
	r.t.Helper()
	r.kubectl("create", "job", job, "--namespace", r.StateNamespace, "--from=cronjob/"+r.name)
	return r.waitForJob(r.StateNamespace, job)
}

// requestsOf returns all that a ServiceAccount of the release has asked for.
func (s site) requestsOf(account string) audit.Events {
	s.t.Helper()
	events, err := s.Cluster.Audit.Since(s.t.Context(), 0, cluster.ServiceAccount(s.StateNamespace, account).Name)
	require.NoError(s.t, err)
	return events
}
