// Package fallback tests restarts.fallback, with the chart's admission policy and under the chart's roles.
package fallback

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{
		Level: cluster.Node, AdmissionPolicies: true,
		Programs: []string{scenario.Driftmend}, Tools: []tools.Tool{tools.Helm4},
	})
}

const (
	restarts = "restarts: {fallback: true, settle: 0s, soak: 1s, probation: 2s}"
	// bad is the value on which every pod fails.
	bad = "bad-value"
)

var optIn = objects.Annotated("driftmend.io/revisions", "true")

// story is a scenario in which the chart is installed.
type story struct {
	*scenario.Scenario
	t       *testing.T
	config  string
	account scenario.RunOptions
}

func newStory(t *testing.T, s *scenario.Scenario, flags ...string) story {
	t.Helper()
	config := s.Config("audit: false\n" + restarts)
	return story{s, t, config, s.InstallChart(config, flags...)}
}

func (s story) fix(flags ...string) scenario.Result {
	s.t.Helper()
	result := s.RunWith(s.account, s.config, append([]string{"fix"}, flags...)...)
	assert.Empty(s.t, result.Requests.Forbidden().Where(func(e audit.Event) bool { return !e.IsWrite() }).Strings())
	assert.NotContains(s.t, result.Stdout+result.Stderr, "-value", "no value is in any output")
	return result
}

func protected[T objects.Object](source T) T {
	source.SetAnnotations(map[string]string{"driftmend.io/fallback": "true"})
	return source
}

// protectedDB creates the Secret db, and waits until a pod would be seen to have started after that.
func (s story) protectedDB() *corev1.Secret {
	s.t.Helper()
	db := protected(objects.Secret("db", objects.Data{"V": "first-value"}))
	s.Create(db)
	s.NextSecond()
	return db
}

func (s story) set(value string) {
	s.t.Helper()
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"V": value})
}

// copied returns what the copy of db holds, or "" if there is none.
func (s story) copied() string {
	s.t.Helper()
	secret, err := s.Cluster.Kube.CoreV1().Secrets(s.Namespace).Get(s.t.Context(), "db-last-good", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return ""
	}
	require.NoError(s.t, err)
	return string(secret.Data["V"])
}

// fixUntilCopied runs as the CronJob would, until a value has passed its probation.
func (s story) fixUntilCopied(value string) {
	s.t.Helper()
	s.Eventually(value+" is copied", func() bool {
		s.fix().Exits(0)
		s.NextSecond()
		return s.copied() == value
	})
}

func (s story) redirects() []corev1.Secret {
	s.t.Helper()
	list, err := s.Cluster.Kube.CoreV1().Secrets(s.StateNamespace).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: "driftmend.io/ledger=redirect"})
	require.NoError(s.t, err)
	return list.Items
}

// picky makes a real container that exits on the bad value of $V, and is otherwise ready.
func picky(w *objects.Workload) {
	objects.Shell(`[ "$V" = ` + bad + ` ] && exit 1; trap "exit 1" TERM; sleep 99999 & wait`)(w)
	objects.EnvFromSecretKey("db", "V")(w)
	optIn(w)
	w.Template.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"true"}}}, PeriodSeconds: 1,
		TimeoutSeconds: 5,
	}
}

// runOn waits until the workloads are rolled out, and asserts what all their real pods have.
func (s story) runOn(value string, workloads ...objects.Object) {
	s.t.Helper()
	s.WaitRolledOut(workloads...)
	for _, workload := range workloads {
		for _, pod := range s.Pods(workload) {
			assert.Equal(s.t, value+"\n", s.Exec(pod, objects.App, "sh", "-c", "echo $V"), pod.Name)
		}
	}
}

// drain deletes the pods of workloads, and waits until others have taken their place.
func (s story) drain(workloads ...objects.Object) {
	s.t.Helper()
	for _, workload := range workloads {
		old := s.Pods(workload)
		for _, pod := range old {
			s.Delete(pod)
		}
		s.Eventually(workload.GetName()+" has new pods", func() bool { return len(s.Pods(workload)) >= len(old) })
	}
}

// crashOnNewPods has those hollow pods crash that are made from now on, and do not have the copy.
func (s story) crashOnNewPods() {
	s.NextSecond()
	since := time.Now().Truncate(time.Second)
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.CreationTimestamp.Time.Before(since) || pod.Annotations["driftmend.io/last-good"] != "" {
			return hollow.Ready
		}
		return hollow.CrashLooping
	})
}

// haltedStory has two hollow Deployments, of which the canary has failed on db and has come back on the copy.
func haltedStory(t *testing.T) (s story, db *corev1.Secret, canary, spared *appsv1.Deployment) {
	t.Helper()
	s = newStory(t, scenario.New(t))
	db = s.protectedDB()
	canary = s.Deploy("a", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V"))
	spared = s.Deploy("b", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V"))
	s.fixUntilCopied("first-value")
	s.crashOnNewPods()
	s.set(bad)
	s.fix().Exits(1)
	s.WaitRolledOut(canary)
	require.Len(t, s.redirects(), 1)
	return s, db, canary, spared
}

// secretOf returns the Secret from which a pod takes its first variable.
func secretOf(pod *corev1.Pod) string {
	return pod.Spec.Containers[0].Env[0].ValueFrom.SecretKeyRef.Name
}

// admitted returns what admission makes of a pod, and stores nothing.
func (s story) admitted(pod *corev1.Pod) *corev1.Pod {
	s.t.Helper()
	result, err := s.Cluster.Kube.CoreV1().Pods(cmp.Or(pod.Namespace, s.Namespace)).
		Create(s.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	require.NoError(s.t, err)
	return result
}

// podOf returns a pod as a Deployment's controller would create it.
func podOf(deployment string, tweaks ...objects.Tweak) *corev1.Pod {
	pod := objects.Pod("new", append(tweaks, objects.PodLabeled("pod-template-hash", "abc"))...)
	return ownedBy(pod, "apps/v1", "ReplicaSet", deployment+"-abc")
}

func ownedBy(pod *corev1.Pod, apiVersion, kind, name string) *corev1.Pod {
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: apiVersion, Kind: kind, Name: name, UID: "1", Controller: new(true)},
	}
	return pod
}
