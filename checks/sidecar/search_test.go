package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func observeAll(t *testing.T, cluster checks.Cluster, scope checks.Scope, entries ...Sidecar) []checks.Finding {
	return New(entries).Observe(t.Context(), checks.Env{Cluster: cluster, Cache: &sync.Map{}, Scope: scope}).Findings
}

func summaries(findings []checks.Finding) (all []string) {
	for _, f := range findings {
		all = append(all, f.Object.String()+": "+verdictOf(f))
	}
	return all
}

// addRunningApp adds a Deployment whose pod has the container app.
func addRunningApp(cluster *inmemory.Cluster, namespace, name string) inmemory.App {
	app := cluster.AddApp(namespace, name)
	app.Pod.Spec = app.Deployment.Spec.Template.Spec
	return app
}

func addReplica(cluster *inmemory.Cluster, app inmemory.App, name string) *corev1.Pod {
	pod := app.Pod.DeepCopy()
	pod.Name, pod.UID = name, types.UID(pod.Namespace+"/"+name)
	cluster.Add(pod)
	return pod
}

// slowPods is a cluster in which no probe answers until release is closed.
type slowPods struct {
	*inmemory.Cluster
	release chan struct{}
	calls   atomic.Int64
	// answering names a namespace in which they do.
	answering string
}

func (c *slowPods) Call(_ context.Context, call checks.Call) (checks.Reply, error) {
	if c.calls.Add(1); call.Pod.Namespace != c.answering {
		<-c.release
	}
	return checks.Reply{Code: 200}, nil
}

func TestFewOfAThousandPodsAreHeldAndProbedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const namespaces, workloads, replicas = 10, 5, 20
		cluster, scope := &slowPods{Cluster: &inmemory.Cluster{}, release: make(chan struct{})}, checks.Scope{}
		for n := range namespaces {
			scope.Namespaces = append(scope.Namespaces, fmt.Sprint("team-", n))
			for w := range workloads {
				app := addRunningApp(cluster.Cluster, scope.Namespaces[n], fmt.Sprint("web-", w))
				for r := 1; r < replicas; r++ {
					addReplica(cluster.Cluster, app, fmt.Sprint(app.Pod.Name, "-", r))
				}
			}
		}
		var findings []checks.Finding
		go func() {
			findings = observeAll(t, cluster, scope, Sidecar{
				Selector: "app", Container: "app", Expect: []Probe{{HTTP: &Request{Port: 80}}},
			})
		}()

		synctest.Wait()
		assert.EqualValues(t, maxInFlight+namespaces, cluster.calls.Load(), "probes under way")
		requests := cluster.Requests()
		assert.Equal(t, maxInFlight+namespaces, strings.Count(strings.Join(requests, "\n"), "get Pod "),
			"whole pods in memory")

		close(cluster.release)
		synctest.Wait()
		require.Len(t, findings, 1000)
		for _, finding := range findings {
			require.Equal(t, "ok Healthy", verdictOf(finding))
		}
		assert.LessOrEqual(t, len(requests)+len(cluster.Requests()), 2*namespaces+4*namespaces*workloads+1000)
	})
}

func TestSlowOwnerDelaysNoOtherWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		cluster := &inmemory.Cluster{}
		cluster.Before(func(request string) error {
			if strings.HasPrefix(request, "get ReplicaSet bank/") {
				<-release
			}
			return nil
		})
		addRunningApp(cluster, "bank", "db")
		addRunningApp(cluster, "shop", "web")
		results := make(chan checks.Result, 2)

		go check{[]Sidecar{{Selector: "app", Container: "app"}}}.
			Stream(t.Context(), checks.Env{Cluster: cluster, Cache: &sync.Map{}}, func(r checks.Result) { results <- r })

		assert.Equal(t, []string{"Deployment shop/web: ok Healthy"}, summaries((<-results).Findings))
	})
}

func TestWhatASelectorFinds(t *testing.T) {
	cluster := &inmemory.Cluster{}
	web, db := addRunningApp(cluster, "shop", "web"), addRunningApp(cluster, "bank", "db")
	addReplica(cluster, web, "canary").Labels["track"] = "canary"
	job := addReplica(cluster, db, "backup")
	job.Labels, job.OwnerReferences = map[string]string{"job": "backup"}, []metav1.OwnerReference{
		*metav1.NewControllerRef(&metav1.ObjectMeta{Name: "nightly", UID: "nightly"},
			batchv1.SchemeGroupVersion.WithKind("Job")),
	}
	finished := addReplica(cluster, db, "finished")
	finished.Labels, finished.OwnerReferences, finished.Status.Phase = job.Labels, job.OwnerReferences, corev1.PodSucceeded
	orphan := addReplica(cluster, db, "orphan")
	orphan.Labels = map[string]string{"orphan": "true"}
	orphan.OwnerReferences[0].Name, orphan.OwnerReferences[0].UID = "deleted", "deleted"
	cluster.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bank", Labels: map[string]string{"mesh": "on"}}})

	const (
		webPod = "Deployment shop/web: ok Healthy"
		dbPod  = "Deployment bank/db: ok Healthy"
		jobPod = "Pod bank/backup: ok Healthy"
	)
	focus := func(object checks.Object) checks.Scope {
		return checks.Scope{Focus: map[checks.Object]bool{object: true}}
	}
	for name, c := range map[string]struct {
		pods, namespaces Selector
		scope            checks.Scope
		// failing starts the requests that fail.
		failing string
		want    []string
	}{
		"every namespace":            {pods: "app", want: []string{webPod, webPod, dbPod}},
		"the config's namespaces":    {pods: "app", scope: checks.Scope{Namespaces: []string{"bank"}}, want: []string{dbPod}},
		"the command line's":         {pods: "app", scope: checks.Scope{Only: []string{"bank"}}, want: []string{dbPod}},
		"labelled namespaces":        {pods: "app", namespaces: "mesh=on", want: []string{dbPod}},
		"a label of one pod":         {pods: "track=canary", want: []string{webPod}},
		"a Job's pod, while it runs": {pods: "job", want: []string{jobPod}},
		"a pod whose owner is gone":  {pods: "orphan", want: []string{"Pod bank/orphan: ok Healthy"}},
		"a misspelt label":           {pods: "ap", want: []string{"pods: warning NoPods"}},
		"a misspelt namespace label": {pods: "app", namespaces: "msh", want: []string{"pods: warning NoPods"}},
		"a match in one namespace of two": {
			pods: "track", scope: checks.Scope{Namespaces: []string{"shop", "bank"}}, want: []string{webPod},
		},
		"no match in a narrowed run": {
			pods: "track", scope: checks.Scope{Only: []string{"bank"}}, want: []string{"pods: skipped NoPods"},
		},
		"an awaited workload":        {pods: "app", scope: focus(db.Object), want: []string{dbPod}},
		"one that is not selected":   {pods: "track", scope: focus(db.Object)},
		"one outside the namespaces": {pods: "app", namespaces: "mesh=on", scope: focus(web.Object)},
		"one that was deleted":       {pods: "app", scope: focus(db.Sibling(db.Kind, "deleted"))},
		"an awaited pod":             {pods: "!track", scope: focus(apps.ObjectOf(job)), want: []string{jobPod}},
		"pods cannot be listed":      {pods: "app", failing: "list pods", want: []string{"pods: unknown Unreachable"}},
		"namespaces cannot be listed": {
			pods: "app", namespaces: "mesh=on", failing: "list namespaces", want: []string{"pods: unknown Unreachable"},
		},
		"one owner cannot be read": {
			pods:    "app",
			failing: "get ReplicaSet bank/",
			want:    []string{webPod, webPod, "Pod bank/db-1-pod: unknown Unreachable"},
		},
		"one namespace cannot be read": {
			pods: "app", scope: checks.Scope{Namespaces: []string{"shop", "bank"}},
			failing: "list pods in shop", want: []string{dbPod, "pods in shop: unknown Unreachable"},
		},
	} {
		cluster.Before(func(request string) error {
			if c.failing != "" && strings.HasPrefix(request, c.failing) {
				return errors.New("no answer")
			}
			return nil
		})
		entry := Sidecar{Selector: c.pods, NamespaceSelector: c.namespaces, Container: "app"}
		assert.ElementsMatch(t, c.want, summaries(observeAll(t, cluster, c.scope, entry)), name)
	}

	cluster.Intercept = nil
	findings := observeAll(t, cluster, checks.Scope{}, Sidecar{
		Selector: "job", Container: "proxy", Repair: []Step{{Evict: &Replacement{}}},
	})
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "its owner, Job nightly, is not a workload that driftmend can restart")
	assert.Empty(t, findings[0].Repairs)
}

func TestAllEntriesReportOnAWorkloadTogether(t *testing.T) {
	cluster := &inmemory.Cluster{}
	web := addRunningApp(cluster, "shop", "web")
	entries := []Sidecar{
		{Workload: conf.WorkloadRef(web.Object), Container: "app"},
		{Selector: "app", Container: "proxy"},
		{Selector: "app=web", Container: "app"},
	}

	var results []checks.Result
	check{entries}.Stream(t.Context(), checks.Env{Cluster: cluster, Cache: &sync.Map{}}, func(r checks.Result) {
		results = append(results, r)
	})

	require.Len(t, results, 1)
	assert.Len(t, results[0].Findings, 3)
}

func TestOnlyANewPodCuresAWrongImage(t *testing.T) {
	cluster := &inmemory.Cluster{}
	web := addRunningApp(cluster, "shop", "web")
	web.Pod.Spec.Containers = []corev1.Container{{Name: "app", Image: "proxy:1"}}
	web.Secret.Data["image"] = []byte("proxy:2\n")
	web.Pod.Status.ContainerStatuses[0].State = corev1.ContainerState{
		Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"},
	}
	var newer Pattern
	require.NoError(t, newer.UnmarshalText([]byte(":2$")))
	set, secret := &struct{}{}, conf.SourceRef{Kind: checks.Secret, Name: "web"}

	for cause, probe := range map[checks.Object]Probe{
		web.Object: {Image: set, Matches: &newer}, secret.In("shop"): {Image: set, EqualsKey: "image"},
	} {
		findings := observeAll(t, cluster, checks.Scope{}, Sidecar{
			Selector: "app", Container: "app", Source: &secret, Expect: []Probe{probe},
			Repair: []Step{{Exec: []string{"reload"}}, {Restart: &Replacement{}}},
		})
		require.Equal(t, []string{"Deployment shop/web: drifted ImageMismatch"}, summaries(findings))
		require.Len(t, findings[0].Repairs, 1)
		assert.Equal(t, cause, findings[0].Repairs[0].Action.(checks.Restart).Inputs[0].Source)
	}
}

func TestProbesThatHangInOneNamespaceHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &slowPods{Cluster: &inmemory.Cluster{}, release: make(chan struct{}), answering: "quiet"}
		for w := range 200 {
			app := addRunningApp(cluster.Cluster, "noisy", fmt.Sprint("web-", w))
			addReplica(cluster.Cluster, app, app.Pod.Name+"-1")
			addReplica(cluster.Cluster, app, app.Pod.Name+"-2")
		}
		for w := range 20 {
			addRunningApp(cluster.Cluster, "quiet", fmt.Sprint("web-", w))
		}
		var judged atomic.Int64
		entry := Sidecar{Selector: "app", Container: "app", Expect: []Probe{{HTTP: &Request{Port: 80}}}}
		env := checks.Env{Cluster: cluster, Cache: &sync.Map{}}
		go check{[]Sidecar{entry}}.Stream(t.Context(), env, func(checks.Result) { judged.Add(1) })

		synctest.Wait()
		assert.EqualValues(t, 20, judged.Load())
		close(cluster.release)
	})
}

func TestASelectorFindsOnlySoManyPodsInOneNamespace(t *testing.T) {
	cluster := &inmemory.Cluster{}
	app := addRunningApp(cluster, "noisy", "web")
	for i := range 30 {
		addReplica(cluster, app, fmt.Sprint("pod-", i)).OwnerReferences[0].Name = strings.Repeat("x", 1<<20)
	}
	quiet := addRunningApp(cluster, "quiet", "web")

	pods, err := newObserver(nil, checks.Env{Cluster: cluster}, nil).list(t.Context(), "app", "")

	require.NoError(t, err)
	assert.Contains(t, pods, apps.ObjectOf(quiet.Pod))
	assert.Less(t, len(pods), 25)
	assert.Len(t, slices.DeleteFunc(slices.Collect(maps.Values(pods)), func(p listedPod) bool { return p.err == nil }), 1)
}
