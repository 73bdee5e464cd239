package engine

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// brokenWebhook returns a configuration with an empty bundle, and its config entry.
func brokenWebhook(s *scenario.Scenario, name string) (objects.Object, string) {
	service := s.Service(name)
	leaf := pki.NewCA(name + "-ca").Issue(service.DNSNames())
	s.Secret(name, objects.TLSData(leaf))
	s.LocalBackend(name, leaf)
	webhook := objects.ValidatingWebhook(service, nil)
	s.Create(webhook)
	return webhook, "{target: validatingwebhookconfiguration/" + webhook.Name + ", secret: $NS/" + name + "}"
}

func TestEveryRequestIsForbidden(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")

	fix := s.RunWith(scenario.RunOptions{User: cluster.User{Name: s.Namespace + "-nobody"}},
		s.Config("caBundles: [%s]", entry), "fix")

	fix.Exits(3).WritesNothing()
	assert.Contains(t, fix.Expect("ca-bundle", webhook, "unknown/Forbidden").Hint,
		"resources: [validatingwebhookconfigurations], verbs: [get]")
	assert.Zero(t, fix.Report.Summary["ok"])
}

func TestRepairIsForbidden(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")
	config := s.Config("caBundles: [%s]", entry)

	fix := s.RunWith(s.LeastPrivileged(config, "--read-only"), config, "fix").Exits(1)

	assert.Contains(t, fix.Expect("ca-bundle", webhook, "failed/RepairRejected").Hint, "verbs: [patch]")
	assert.Len(t, fix.Repairs, 1, "a refusal is not tried again")
}

func TestAPIServerHangs(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")

	fix := s.RunWith(s.Through(faulty.Stall), s.Config("caBundles: [%s]", entry), "fix", "--timeout", "2s").Exits(3)

	fix.Expect("ca-bundle", webhook, "unknown/Timeout")
}

func TestTrustIsRepairedWhileTheLedgerHangs(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, s.StateNamespace+"/secrets") {
			faulty.Stall(w, r, server)
		}
		faulty.Pass(w, r, server)
	})

	fix := s.RunWith(proxy, s.Config("caBundles: [%s]", entry), "fix", "--timeout", "20s").Exits(0)

	fix.Expect("ca-bundle", webhook, "fixed/EmptyBundle")
}

func TestOneBadObjectStopsNoOther(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	unreadable, first := brokenWebhook(s, "unreadable")
	sound, second := brokenWebhook(s, "sound")
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/secrets/unreadable") {
			faulty.Fail(w, r, server)
			return
		}
		faulty.Pass(w, r, server)
	})

	config := s.Config("caBundles: [%s, %s, {target: apiservice/v1.absent.example.com, secret: $NS/sound}]", first, second)
	fix := s.RunWith(proxy, config, "fix")

	fix.Exits(1) // The absent target has failed, and that outranks what is unknown.
	fix.Expect("ca-bundle", unreadable, "unknown/Unreachable")
	fix.Expect("ca-bundle", sound, "fixed/EmptyBundle")
}

func TestLostReplyIsObservedNotResent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch {
			faulty.LoseReply(faulty.Cut)(w, r, server)
		}
		faulty.Pass(w, r, server)
	})

	fix := s.RunWith(proxy, s.Config("caBundles: [%s]", entry), "fix").Exits(0)

	fix.Expect("ca-bundle", webhook, "fixed/EmptyBundle")
	assert.Len(t, fix.Repairs, 1)
	assert.Empty(t, fix.Conflicts.Strings(), "the same patch again would conflict")
}

func TestConflictIsDecidedAgain(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")

	fix := s.Overtaken(http.MethodPatch, webhook.GetName(), func() {
		s.Update(webhook, func() { webhook.SetAnnotations(map[string]string{"driftmend.io/ignore": "true"}) })
	}, s.Config("caBundles: [%s]", entry), "fix").Exits(0)

	assert.Len(t, fix.Conflicts, 1)
	assert.Empty(t, fix.Repairs.Strings())
	assert.Empty(t, s.CABundle(webhook))
	fix.Expect("ca-bundle", webhook, "skipped/Ignored")
}

func TestStatusWrittenBetweenReadAndPatchIsNoTrouble(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service := s.Service("metrics")
	leaf := pki.NewCA("metrics-ca").Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	api := objects.APIService(service, nil)
	s.Create(api)

	fix := s.Overtaken(http.MethodPatch, api.Name, func() {
		s.LocalBackend("metrics", leaf)
		s.WaitAvailable(api)
	}, s.Config("caBundles: [{target: apiservice/%s, secret: $NS/tls}]", api.Name), "fix").Exits(0)

	fix.Expect("ca-bundle", api, "fixed/EmptyBundle")
	assert.NotEmpty(t, fix.Conflicts)
	assert.Equal(t, []string{"patch apiservices " + api.Name + " 200"}, fix.Repairs.Strings())
	assert.Contains(t, fix.Stderr, "INF patch caBundle: the object has changed since it was read")
}

func TestEndlessConflictsEndInFailure(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, entry := brokenWebhook(s, "policy")
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch {
			faulty.Conflict(w, r, server)
			return
		}
		faulty.Pass(w, r, server)
	})

	fix := s.RunWith(proxy, s.Config("caBundles: [%s]", entry), "fix").Exits(1)

	assert.Contains(t, fix.Expect("ca-bundle", webhook, "failed/RepairFailed").Message, "Operation cannot be fulfilled")
}

func TestSIGTERMEndsTheRunWithAReport(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Secret("db", objects.Data{"password": "old"})
	shop := s.Deploy("shop", objects.Hollow(), objects.EnvFromSecret("db"),
		objects.Annotated("driftmend.io/revisions", "true"))
	config := s.Config("restarts: {settle: 0s, soak: 0s}")
	s.Run(config, "fix").Exits(0)
	s.UpdateSecret("db", objects.Data{"password": "new"})
	old := s.Pod(shop).Name
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Name == old {
			return hollow.Ready
		}
		return hollow.Creating
	})

	process := s.Start(config, "fix")
	s.Eventually("the rollout has begun", func() bool { return s.ReplicaSets(shop) == 2 })
	process.Signal(syscall.SIGTERM)
	stopped := process.Wait().Exits(3)

	assert.Equal(t, "unknown/Interrupted", stopped.Report.Findings[0].Verdict())
	lease, err := s.Cluster.Kube.CoordinationV1().Leases(s.StateNamespace).
		Get(t.Context(), "driftmend", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Empty(t, *lease.Spec.HolderIdentity, "the next run need not wait for the Lease")

	s.SetHollowBehavior(nil)
	s.Run(config, "fix").Exits(0).RepairsNothing().Expect("revision", shop, "fixed/RolledOut")
}

func TestTwoChecksCauseOneRollout(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := s.Service("metrics")
	leaf := pki.NewCA("old-ca").Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	backend := s.PodBackend("metrics", objects.Serving("tls"), objects.Annotated("driftmend.io/revisions", "true"))
	api := objects.APIService(service, leaf.Root().PEM())
	s.Create(api)
	config := s.Config("caBundles: [{target: apiservice/%s, secret: $NS/tls, restartStale: true}]\n"+
		"restarts: {settle: 0s, soak: 0s}", api.Name)
	s.WaitAPIAnswers(api)
	s.Run(config, "fix").Exits(0).RepairsNothing()
	leaf = pki.NewCA("new-ca").Issue(service.DNSNames())
	s.UpdateSecret("tls", objects.TLSData(leaf))
	s.SetCABundle(api, leaf.Root().PEM())

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect("ca-bundle", api, "fixed/StalePods")
	fix.Expect("revision", backend, "fixed/SourceChanged")
	assert.Len(t, fix.Landed(), 1)
	assert.Equal(t, 2, s.ReplicaSets(backend))
}
