package teams

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestIgnoredNamespaceIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, config := onDB(s, "web"), limits(s, "")
	runner := s.LeastPrivileged(config)
	baseline(s, config)
	annotateNamespace(s, ignore, "true")
	setPassword(s, "second")

	skipped := s.RunWith(runner, config, "fix").Exits(0).WritesNothing().Expect(revision, web, "skipped/Ignored")
	assert.Contains(t, skipped.Message, "Namespace "+s.Namespace)

	annotateNamespace(s, ignore, "false")
	s.RunWith(runner, config, "fix").Exits(0).Expect(revision, web, fixed)
}

func TestDeveloperPausesAWorkloadAndIsToldOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	dev, web, api, config := newDeveloper(t, s), onDB(s, "web"), onDB(s, "api"), limits(s, "")
	runner := s.LeastPrivileged(config)
	baseline(s, config)
	refusal, err := dev.tryKubectl("annotate", "namespace", s.Namespace, paused+"=true")
	require.Error(t, err, "the manual says that edit cannot annotate a Namespace")
	require.Contains(t, refusal, "forbidden")
	dev.kubectl("annotate", "deployment", "web", paused+"=true")
	setPassword(s, "second")

	first := s.RunWith(runner, config, "fix").Exits(0)

	first.Expect(revision, api, fixed)
	first.Expect(revision, web, "pending/Paused")
	s.RunWith(runner, config, "fix", "--now").Exits(0).WritesNothing().Expect(revision, web, "pending/Paused")
	s.RunWith(runner, config, "check").Exits(0).Expect(revision, web, "pending/Paused")
	told := dev.events(web, "RestartWaiting")
	require.Len(t, told, 1)
	assert.Contains(t, told[0],
		"key PASSWORD of Secret "+s.Namespace+"/db changed; restarts are paused by the annotation driftmend.io/paused")

	dev.follow(told[0])
	s.RunWith(runner, config, "fix").Exits(0).Expect(revision, web, fixed)
}

func TestDeveloperSetsAWindow(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	dev, web, config := newDeveloper(t, s), onDB(s, "web"), limits(s, "")
	closed, opens := closedWindow()
	baseline(s, config)
	setPassword(s, "second")
	setWindows := func(text string) { dev.kubectl("annotate", "deployment", "web", "--overwrite", windows+"="+text) }

	setWindows("0 2 * * *")
	s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, web, "failed/InvalidAnnotation")
	assert.Contains(t, strings.Join(dev.events(web, "DriftNotRepaired"), ""), "it is not a list of windows such as")

	setWindows(closed)
	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "pending/OutsideWindow")
	assert.Contains(t, strings.Join(dev.events(web, "RestartWaiting"), ""), "opens at "+opens)

	setWindows(openWindow)
	platforms := s.Run(limits(s, "windows: "+closed), "fix").Exits(0).RepairsNothing().
		Expect(revision, web, "pending/OutsideWindow")
	assert.Contains(t, platforms.Message, "opens at "+opens, "an annotation cannot widen the platform's windows")

	s.Run(config, "fix").Exits(0).Expect(revision, web, fixed)
}

func TestAnnotationsHoldEveryKindOfRestart(t *testing.T) {
	t.Parallel()
	// A stage returns a config, and a workload that its check wants restarted.
	type stage func(*testing.T) (s *scenario.Scenario, workload objects.Object, config string)
	missingSidecar := func(step string) stage {
		return func(t *testing.T) (*scenario.Scenario, objects.Object, string) {
			s := scenario.New(t)
			web, leaf := s.Deploy("web", objects.Hollow()), pki.NewCA("mesh-ca").Issue(s.Service("injector").DNSNames())
			s.LocalBackend("injector", leaf)
			s.Create(objects.MutatingWebhook(s.Service("injector"), backend.InjectPath, leaf.Root().PEM()))
			return s, web, "sidecars: [{workload: $NS/deployment/web, container: " + backend.SidecarName +
				", repair: [{" + step + ": {}}]}]"
		}
	}
	for name, stage := range map[string]stage{
		"a sidecar's rollout":  missingSidecar("restart"),
		"a sidecar's eviction": missingSidecar("evict"),
		"restartStale": func(t *testing.T) (*scenario.Scenario, objects.Object, string) {
			s := scenario.NewWithPods(t)
			issue := func() *pki.Cert { return pki.NewCA("api-ca").Issue(s.Service("web").DNSNames()) }
			s.Secret("tls", objects.TLSData(issue()))
			web, renewed := s.PodBackend("web", objects.Serving("tls")), issue()
			s.UpdateSecret("tls", objects.TLSData(renewed))
			webhook := objects.ValidatingWebhook(s.Service("web"), renewed.Root().PEM())
			s.Create(webhook)
			return s, web, "caBundles: [{target: validatingwebhookconfiguration/" + webhook.Name +
				", secret: $NS/tls, restartStale: true}]"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, web, entry := stage(t)
			config := s.Config("audit: false\nrevisions: {enabled: false}\nrestarts: {settle: 0s, soak: 0s}\n%s", entry)
			dev, runner, pod := newDeveloper(t, s), s.LeastPrivileged(config), s.Pod(web)
			closed, _ := closedWindow()
			fix := func(annotations map[string]string) (result scenario.Result) {
				editNamespace(s, func(meta *metav1.ObjectMeta) { meta.Annotations = annotations })
				return s.RunWith(runner, config, "fix", "--no-wait")
			}

			fix(map[string]string{ignore: "true"})
			assert.Contains(t, fix(map[string]string{paused: "true"}).Stdout, `"reason": "Paused"`)
			assert.Contains(t, fix(map[string]string{paused: "maybe"}).Stdout, `"reason": "InvalidAnnotation"`)
			assert.Contains(t, fix(map[string]string{windows: closed}).Stdout, `"reason": "OutsideWindow"`)
			assert.Equal(t, pod.UID, s.Pod(web).UID)
			assert.Nil(t, s.Pod(web).DeletionTimestamp)
			told := strings.Join(dev.events(web, "RestartWaiting"), "\n")
			assert.Equal(t, 1, strings.Count(told, "restarts are paused by"), told)
			assert.Equal(t, 1, strings.Count(told, "the next maintenance window opens"), told)

			assert.Len(t, fix(nil).Landed(), 1)
		})
	}
}

func TestPauseStopsEvictionsHalfWay(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := onDB(s, "web", objects.Replicas(2), objects.Annotated("driftmend.io/restart-by", "evict"))
	config := limits(s, "")
	baseline(s, config)
	old := s.Pods(web)
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.UID == old[0].UID || pod.UID == old[1].UID {
			return hollow.Ready
		}
		return hollow.Unready
	})
	setPassword(s, "second")
	s.Eventually("the first pod is evicted", func() bool { return len(s.Run(config, "fix", "--no-wait").Landed()) == 1 })

	annotateNamespace(s, paused, "true")
	s.SetHollowBehavior(nil)
	s.WaitRolledOut(web)
	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "pending/Paused")

	annotateNamespace(s, paused, "false")
	assert.Len(t, s.Run(config, "fix").Exits(0).Landed(), 1, "only the pod that is still stale")
}

func TestNamespaceThatCannotBeRead(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, config := onDB(s, "web"), limits(s, "")
	baseline(s, config)
	annotateNamespace(s, paused, "true")
	setPassword(s, "second")
	answering := func(fault faulty.Fault) scenario.RunOptions {
		return s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Path == "/api/v1/namespaces/"+s.Namespace {
				fault(w, r, server)
			} else {
				server.ServeHTTP(w, r)
			}
		})
	}

	s.RunWith(answering(faulty.Fail), config, "fix").Exits(3).RepairsNothing().Expect(revision, web, "unknown/Unreachable")

	// The roles of an earlier release never allowed it.
	forbidding := answering(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(http.StatusForbidden)
	})
	fix := s.RunWith(forbidding, config, "fix").Exits(0)
	fix.Expect(revision, web, fixed)
	assert.Equal(t, map[string]int{"fixed": 1, "skipped": 1}, fix.Report.Summary)
	assert.Contains(t, fix.Stdout, "annotations on them are not heeded")
}
