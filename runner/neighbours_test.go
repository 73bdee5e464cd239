package runner

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/revision"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A team that does its worst within the limits changes nothing for another.

func (c *fakeCluster) setPassword(secret checks.Object, password string) {
	c.Put(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name},
		Data:       map[string][]byte{"password": []byte(password)},
	})
}

// deployOn adds a Deployment that has opted in, and reads a Secret.
func (c *fakeCluster) deployOn(secret checks.Object, name string, edit func(*appsv1.Deployment)) checks.Object {
	deployment := c.deployment(c.deploy(secret.Namespace, name))
	deployment.Annotations = map[string]string{revision.OptInAnnotation: "true"}
	deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", EnvFrom: []corev1.EnvFromSource{
		{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}},
	}}}
	if edit != nil {
		edit(deployment)
	}
	return c.Put(deployment)
}

func secretIn(namespace, name string) checks.Object {
	return checks.Object{Kind: checks.Secret, Namespace: namespace, Name: name}
}

// nuisances are what a team can do to one Deployment.
var nuisances = []func(*appsv1.Deployment){
	nil,
	func(d *appsv1.Deployment) { d.Annotations[revision.ExtraSourcesAnnotation] = "\x1b[2Jnonsense" },
	func(d *appsv1.Deployment) { d.Annotations[apps.PausedAnnotation] = "true" },
	func(d *appsv1.Deployment) { d.Annotations[revision.AfterAnnotation] = "deployment/" + d.Name },
	func(d *appsv1.Deployment) {
		spec, files := &d.Spec.Template.Spec, &corev1.ConfigMapVolumeSource{}
		files.Name, spec.Volumes = "files", []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{ConfigMap: files}}}
		for i := range 70 {
			files.Items = append(files.Items, corev1.KeyToPath{Key: fmt.Sprint(i), Path: fmt.Sprint(i)})
			spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "v"})
		}
	},
}

// makeNoise fills a namespace whose name comes first, and returns what changes some of its Secrets.
func (c *fakeCluster) makeNoise(random *rand.Rand) (churn func()) {
	var secrets []checks.Object
	for i := range 100 {
		secrets = append(secrets, secretIn("a-noisy", fmt.Sprint("s", i)))
		c.setPassword(secrets[i], "first")
		c.deployOn(secrets[i], fmt.Sprint("noisy-", i), nuisances[random.IntN(len(nuisances))])
	}
	return func() {
		for range 10 {
			c.setPassword(secrets[random.IntN(len(secrets))], fmt.Sprint(random.Int()))
		}
	}
}

// quietTeamSees has a team rotate its Secret under a watcher, and returns its findings, restarts and Events.
func quietTeamSees(t *testing.T, noise *rand.Rand) (seen []string) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db, churn := secretIn("quiet", "db"), func() {}
		c.setPassword(db, "first")
		c.deployOn(db, "api", nil)
		c.deployOn(db, "web", nil)
		c.deployOn(db, "typo", nuisances[1])
		if noise != nil {
			churn = c.makeNoise(noise)
		}
		options := policyWith(func(p *RestartPolicy) { p.Soak, p.MaxPerRun = 5*time.Second, 8 })
		options.Events = true
		w := startWatching(t, c.runner(options, revision.New(revision.Options{})))
		for step := range 12 {
			if churn(); step == 6 {
				c.setPassword(db, "second")
			}
			elapse(10 * time.Second)
		}

		updates := w.all()
		for _, f := range updates[len(updates)-1].Report.Findings {
			if f.Object.Namespace == db.Namespace {
				seen = append(seen, fmt.Sprintf("finding %s %s", f.Object.Name, f.Reason))
			}
		}
		for _, r := range c.Served("patch", checks.Deployment) {
			if r.Object.Namespace == db.Namespace {
				seen = append(seen, "restart "+r.Object.Name)
			}
		}
		query := checks.Query{Kind: checks.Event, Namespace: db.Namespace}
		require.NoError(t, checks.List(t.Context(), c, query, func(e *corev1.Event) {
			// A wait for a slot is the one thing that a team may notice of another.
			if e.Reason != holdEventReason {
				seen = append(seen, fmt.Sprintf("event %s %s", e.InvolvedObject.Name, e.Reason))
			}
		}))
	})
	slices.Sort(seen)
	return seen
}

func TestATeamSeesTheSameBesideANoisyOne(t *testing.T) {
	alone := quietTeamSees(t, nil)
	require.Equal(t, []string{
		"event api DriftRepaired", "event typo DriftNotRepaired", "event web DriftRepaired",
		"finding api Healthy", "finding typo InvalidAnnotation", "finding web Healthy", "restart api", "restart web",
	}, alone)
	for seed := range uint64(4) {
		assert.Equal(t, alone, quietTeamSees(t, rand.New(rand.NewPCG(seed, 0))), "seed %d", seed)
	}
}

func TestAnEventQuotesNoControlCharacter(t *testing.T) {
	event := newEvent(checks.Finding{Object: secretIn("shop", "db"), Message: "a\x1b[2J\nb"}, time.Now())
	assert.Contains(t, event.Message, `a\x1b[2J\nb`)
}

func TestARunAddsToALedgerThatAnotherKeepsWriting(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db, busy := secretIn("quiet", "db"), secretIn("busy", "lock")
		c.setPassword(db, "first")
		c.setPassword(busy, "first")
		web := c.deployOn(db, "web", nil)
		c.deployOn(busy, "leader", nil)
		runIn := func(namespace string, fix FixOptions) Report {
			options := policyWith(func(*RestartPolicy) {})
			options.Scope.Namespaces = []string{namespace}
			return c.runner(options, revision.New(revision.Options{})).Fix(t.Context(), fix)
		}
		runIn("quiet", FixOptions{})
		runIn("busy", FixOptions{})
		elapse(time.Minute)
		c.setPassword(db, "second")

		// The other run gets in before seven of every eight writes.
		var overtaking atomic.Bool
		writes := 0
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "patch" && r.Object.Kind == checks.Secret && !overtaking.Swap(true) {
				if writes++; writes%8 != 0 {
					c.setPassword(busy, fmt.Sprint(writes))
					runIn("busy", FixOptions{NoRestarts: true})
				}
				overtaking.Store(false)
			}
			return serve()
		}
		report := runIn("quiet", FixOptions{})

		assert.Equal(t, map[string]int{"fixed/SourceChanged": 1}, verdicts(report))
		require.Len(t, c.Served("patch", checks.Deployment), 1)
		book := must(ledger.Load(t.Context(), c, DefaultStateNamespace))
		assert.Equal(t, ledger.Done, book.Histories[web].Last().State)
		c.intercept = nil
		c.Requests()
		runIn("busy", FixOptions{NoRestarts: true})
		assert.Empty(t, c.Served("patch", checks.Secret), "none of the other run's writes was undone")
	})
}

func TestTheHistoryOfADeletedWorkloadGoesUnlessItHalts(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db := secretIn("shop", "db")
		c.setPassword(db, "first")
		deleted, optedOut, halted := c.deployOn(db, "deleted", nil), c.deployOn(db, "out", nil), c.deployOn(db, "halted", nil)
		c.deployOn(db, "stays", nil)
		fix := func() *ledger.Ledger {
			c.runner(policyWith(func(p *RestartPolicy) { p.Soak = 0 }), revision.New(revision.Options{})).
				Fix(t.Context(), FixOptions{})
			return must(ledger.Load(t.Context(), c, DefaultStateNamespace))
		}
		fix()
		elapse(time.Minute)
		c.setPassword(db, "second")
		book := fix()
		require.Len(t, book.Histories, 4)
		halt := book.Histories[halted].WithLastIn(ledger.Halting)
		halt.Attempts[0].Failure = &ledger.Failure{At: time.Now(), Reason: gate.ReasonRolloutFailed}
		change := ledger.Change{Histories: map[checks.Object]ledger.History{halted: halt}}
		require.NoError(t, book.Commit(t.Context(), change, time.Now()))
		c.Delete(c.deployment(deleted), c.deployment(halted))
		c.deploy(optedOut.Namespace, optedOut.Name)
		elapse(time.Hour)

		book = fix()

		assert.NotContains(t, book.Histories, deleted)
		assert.Contains(t, book.Histories, optedOut, "another config may be tracking it")
		assert.Equal(t, ledger.Halting, book.Histories[halted].Last().State)
	})
}

func TestFindingsAreUnknownWhileTheAPIServerIsFrozen(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		var frozen atomic.Bool
		c.intercept = func(r request, serve func() error) error {
			if frozen.Load() && r.Verb != "watch" {
				time.Sleep(10 * time.Second)
				return context.DeadlineExceeded
			}
			return serve()
		}
		w := startWatching(t, c.runner(Options{}, watchedBundles(c.setBundle("api", "right"))))

		frozen.Store(true)
		elapse(time.Minute)
		assert.Equal(t, map[string]int{"unknown/Timeout": 2}, w.latest())

		frozen.Store(false)
		elapse(20 * time.Second)
		assert.Equal(t, map[string]int{"ok/Healthy": 1}, w.latest())
	})
}

func TestTheTimeoutEndsARunWhoseCheckComputesOn(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		check := bundleCheck(servesRight, c.setBundle("api", "right"))
		check.judge = func(_ context.Context, _ checks.Env, finding checks.Finding) checks.Finding {
			<-t.Context().Done()
			return finding
		}

		began := time.Now()
		report := c.runner(Options{Timeout: time.Minute}, check).Fix(t.Context(), FixOptions{})

		assert.Less(t, time.Since(began), 70*time.Second)
		assert.Equal(t, ExitUnknown, report.ExitCode())
	})
}
