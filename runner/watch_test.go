package runner

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

func watchedBundles(apis ...checks.Object) fakeCheck {
	check := bundleCheck(servesRight, apis...)
	check.needs.List("", checks.APIService, checks.Secret)
	return check
}

func (c *fakeCluster) setSecret(name, value string) checks.Object {
	return c.Put(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: name}, StringData: map[string]string{"value": value},
	})
}

// secretCheck wants each workload to carry the value of the Secret db as a label, unless that is "first".
func secretCheck(workloads ...checks.Object) fakeCheck {
	source := checks.Object{Kind: checks.Secret, Namespace: "apps", Name: "db"}
	check := fakeCheck{name: "secret", needs: checks.Needs{Restarts: true}, objects: workloads}
	check.needs.List("apps", checks.Secret, checks.Deployment)
	check.needs.Searches = []checks.Object{{Kind: checks.Deployment, Namespace: "apps"}}
	check.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
		secret, err := checks.Get[corev1.Secret](ctx, env.Cluster, source)
		if err != nil {
			return finding.Unobserved(err)
		}
		workload, err := apps.In(env).Get(ctx, finding.Object)
		if err != nil {
			return finding.Unobserved(err)
		}
		value := secret.StringData["value"]
		wanted := map[string]string{checks.LabelPrefix + "db": value}
		finding.UID = workload.UID
		finding.Inputs = []checks.Input{{Source: source, Version: value, Changed: secret.CreationTimestamp.Time}}
		if value == "first" || apps.HasLabels(workload.Template.Labels, wanted) {
			return finding.With(checks.OK, checks.ReasonHealthy, "it is current")
		}
		finding = finding.With(checks.Drifted, "Stale", "it is stale")
		restart := checks.Restart{Workload: workload.Object, Labels: wanted, Inputs: finding.Inputs}
		finding.Repairs = []checks.Repair{{Name: "roll", Action: restart}}
		return finding
	}
	return check
}

// rotate changes the Secret db, and dates the change.
func (c *fakeCluster) rotate(value string) {
	c.Put(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "db", CreationTimestamp: metav1.Now()},
		StringData: map[string]string{"value": value},
	})
}

func policyWith(change func(*RestartPolicy)) Options {
	policy := DefaultRestartPolicy()
	policy.Settle = 0
	change(&policy)
	return Options{Restarts: policy}
}

func TestAnEventIsRepairedAtOnceAndReportedFixedOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		bundles := watchedBundles(c.setBundle("api", "right"), c.setBundle("other", "right"))
		w := startWatching(t, c.runner(Options{Events: true}, bundles))
		reads := len(c.Served("get", checks.APIService))

		broken := time.Now()
		c.setBundle("api", "wrong")
		elapse(time.Minute)

		patches := c.Served("patch", "")
		require.Len(t, patches, 1)
		assert.Equal(t, broken, patches[0].At)
		for _, read := range c.Served("get", checks.APIService)[reads:] {
			assert.Equal(t, "api", read.Object.Name, "nothing else is observed")
		}
		assert.Equal(t, 1, w.ever("fixed/WrongBundle"))
		assert.Equal(t, map[string]int{"ok/Healthy": 2}, w.latest())
		for _, update := range w.all() {
			assert.Len(t, update.Report.Findings, 2, "every update is about everything")
		}
	})
}

func TestTheTimeFromEventToRepairIsMeasured(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		const delay = 300 * time.Millisecond
		bundles := watchedBundles(c.setBundle("api", "wrong")).slowed(func(checks.Object) time.Duration { return delay })
		w := startWatching(t, c.runner(Options{}, bundles))
		elapse(time.Minute)

		c.setBundle("api", "wrong")
		elapse(time.Minute)

		var reactions []Reaction
		for _, update := range w.all() {
			reactions = append(reactions, update.Reactions...)
		}
		assert.Equal(t, []Reaction{{Check: "bundle", Took: delay}}, reactions, "the first repair answered no event")
	})
}

func TestAnIdleWatcherOnlyRenewsItsWatchesAndMakesItsPasses(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		bundles := watchedBundles(c.setBundle("api", "right"))
		w := startWatching(t, c.runner(Options{}, bundles, secretCheck(c.deploy("apps", "web"))))
		others := func() int { return len(c.Served("", "")) - len(c.Served("watch", "")) - len(c.Served("version", "")) }
		before := others()

		for i := range 5000 {
			c.setSecret(fmt.Sprint("unrelated-", i), "x")
			elapse(100 * time.Millisecond)
		}
		assert.Equal(t, before, others(), "events about other people's objects cost no request")

		elapse(2 * time.Minute)
		assert.Len(t, c.Served("get", checks.APIService), 2, "the pass after ten minutes")
		assert.Empty(t, c.Served("patch", ""))
		assert.NoError(t, w.Health())
	})
}

func TestAWriterThatUndoesARepairGetsGrowingPauses(t *testing.T) {
	for _, delay := range []time.Duration{10 * time.Millisecond, 30 * time.Second} {
		t.Run(fmt.Sprint("after ", delay), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				var yields atomic.Bool
				c.intercept = func(r request, serve func() error) error {
					if r.Verb == "patch" && !yields.Load() {
						time.AfterFunc(delay, func() { c.setBundle("api", "wrong") })
					}
					return serve()
				}
				w := startWatching(t, c.runner(Options{}, watchedBundles(c.setBundle("api", "wrong"))))

				elapse(2 * time.Hour)

				patches := c.Served("patch", "")
				var pauses []time.Duration
				for i := range patches[1:] {
					pauses = append(pauses, patches[i+1].At.Sub(patches[i].At).Round(time.Second))
				}
				require.Len(t, pauses, 12)
				assert.Equal(t, []time.Duration{40 * time.Second, 80 * time.Second, 160 * time.Second}, pauses[4:7])
				assert.Equal(t, 30*time.Minute, pauses[11])
				assert.Equal(t, map[string]int{"failed/Reverted": 1}, w.latest())

				yields.Store(true)
				elapse(time.Hour)
				assert.Equal(t, map[string]int{"ok/Healthy": 1}, w.latest())
				c.setBundle("api", "wrong")
				elapse(time.Millisecond)
				assert.Len(t, c.Served("patch", ""), len(patches)+2, "a repair that has stood is forgiven its past")
			})
		})
	}
}

// Each certificate has a new CA, which a fight would add to the bundles without end.
func TestAWriterThatUndoesAnIssuedCertificateGetsGrowingPauses(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		check := fakeCheck{name: "issuer", objects: []checks.Object{c.setSecret("tls", "the deployer's")}}
		check.needs.List("apps", checks.Secret)
		check.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
			secret, err := checks.Get[corev1.Secret](ctx, env.Cluster, finding.Object)
			switch {
			case err != nil:
				return finding.Unobserved(err)
			case secret.Data["cert"] != nil:
				return finding.With(checks.OK, checks.ReasonHealthy, "it is valid")
			}
			finding = finding.With(checks.Drifted, checks.ReasonSourceInvalid, "it has no certificate")
			finding.Repairs = []checks.Repair{{Name: "issue", Action: checks.Issue{
				Secret: finding.Object, ResourceVersion: secret.ResourceVersion,
				Keys:     checks.CertificateKeys{CA: "ca", Cert: "cert", Key: "key"},
				DNSNames: []string{"policy.apps.svc"}, Validity: time.Hour,
			}}}
			return finding
		}
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "patch" {
				time.AfterFunc(30*time.Second, func() { c.setSecret("tls", "the deployer's") })
			}
			return serve()
		}
		w := startWatching(t, c.runner(Options{}, check))

		elapse(2 * time.Hour)

		patches := c.Served("patch", checks.Secret)
		require.Len(t, patches, 13)
		assert.Equal(t, 30*time.Minute, patches[12].At.Sub(patches[11].At))
		assert.Equal(t, map[string]int{"failed/Reverted": 1}, w.latest())
	})
}

func TestWhatFailedIsTriedAgainWithoutAnEvent(t *testing.T) {
	for name, test := range map[string]struct {
		verb string
		err  error
		want string
	}{
		"a refused patch": {"patch", apierrors.NewBadRequest("no"), "failed/RepairFailed"},
		"a lost patch":    {"patch", io.EOF, "failed/RepairFailed"},
		"a failed read":   {"get", io.EOF, "unknown/Unreachable"},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				var failures atomic.Int32
				until := time.Now().Add(time.Minute)
				c.intercept = func(r request, serve func() error) error {
					if r.Verb == test.verb && time.Now().Before(until) {
						failures.Add(1)
						return test.err
					}
					return serve()
				}
				w := startWatching(t, c.runner(Options{}, watchedBundles(c.setBundle("api", "wrong"))))

				elapse(3 * time.Minute)

				assert.Positive(t, w.ever(test.want))
				assert.Less(t, failures.Load(), int32(40))
				assert.Equal(t, 1, w.ever("fixed/WrongBundle"))
			})
		})
	}
}

func TestARepairThatIsStillBeingTriedIsNotCalledFailed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		var patches atomic.Int32
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "patch" && patches.Add(1) < 6 {
				return io.EOF
			}
			return serve()
		}
		w := startWatching(t, c.runner(Options{}, watchedBundles(c.setBundle("api", "wrong"))))

		elapse(time.Minute)

		assert.Positive(t, w.ever("pending/Verifying"))
		assert.Zero(t, w.ever("failed/RepairFailed"))
		assert.Equal(t, 1, w.ever("fixed/WrongBundle"))
	})
}

func TestAStormHasManyWorkloadsObservedAFewAtATime(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		var workloads []checks.Object
		for i := range 500 {
			workloads = append(workloads, c.deploy(fmt.Sprint("team-", i/10), fmt.Sprint("app-", i)))
		}
		slow := secretCheck(workloads...).slowed(func(checks.Object) time.Duration { return 10 * time.Millisecond })
		check := focusCounter{fakeCheck: slow}
		startWatching(t, c.runner(Options{}, &check))

		c.rotate("first")
		elapse(time.Second)

		assert.EqualValues(t, 500, check.total.Load())
		assert.EqualValues(t, 10, check.largest.Load(), "one namespace")
	})
}

func TestBackendsThatHangDoNotKeepAnotherBundleFromItsRepair(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		var hang atomic.Bool
		apis := []checks.Object{c.setBundle("api", "right")}
		for i := range 128 {
			apis = append(apis, c.setBundle(fmt.Sprint("hanging-", i), "right"))
		}
		check := bundleCheck(servesRight, apis...)
		check.needs.List("", checks.APIService)
		startWatching(t, c.runner(Options{}, check.slowed(func(api checks.Object) time.Duration {
			if hang.Load() && api != apis[0] {
				return time.Hour
			}
			return 0
		})))
		hang.Store(true)
		for _, api := range apis[1:] {
			c.setBundle(api.Name, "right")
		}
		elapse(time.Minute)

		c.setBundle("api", "wrong")
		elapse(time.Millisecond)

		assert.Len(t, c.Served("patch", ""), 1)
	})
}

// focusCounter counts the objects that are observed outside of full passes.
type focusCounter struct {
	fakeCheck
	total, largest atomic.Int64
}

func (c *focusCounter) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	size := int64(len(env.Scope.Focus))
	c.total.Add(size)
	c.largest.Store(max(c.largest.Load(), size))
	c.fakeCheck.Stream(ctx, env, deliver)
}

func TestASourceThatChangesWhileItIsFirstReadIsNotMissed(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		var once atomic.Bool
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "get" && r.Object.Kind == checks.Deployment && !once.Swap(true) {
				c.rotate("second")
				time.Sleep(time.Second)
			}
			return serve()
		}
		startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), secretCheck(c.deploy("apps", "web"))))

		assert.Len(t, c.Served("patch", checks.Deployment), 1)
	})
}

func TestAWorkloadThatOptsInAgainDuringAnObservationIsNotForgotten(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		check := &optOut{fakeCheck: secretCheck(c.deploy("apps", "web"))}
		w := startWatching(t, c.runner(Options{}, check))

		check.once.Store(true)
		c.deploy("apps", "web")
		elapse(time.Millisecond)
		edited := &appsv1.Deployment{}
		require.NoError(t, c.Get(t.Context(), check.objects[0], edited))
		edited.Generation++
		c.Put(edited)
		elapse(time.Minute)

		assert.Equal(t, map[string]int{"ok/Healthy": 1}, w.latest())
	})
}

// optOut can take a second over one observation, and find nothing in it.
type optOut struct {
	fakeCheck
	once atomic.Bool
}

func (c *optOut) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	if c.once.Swap(false) {
		time.Sleep(time.Second)
		return
	}
	c.fakeCheck.Stream(ctx, env, deliver)
}

func TestHealthFailsOnceAWatchHasSilentlyStopped(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "watch" {
				return nil
			}
			return serve()
		}
		w := startWatching(t, c.runner(Options{}, watchedBundles(c.setBundle("api", "right"))))
		require.NoError(t, w.Health())

		c.setBundle("api", "wrong")
		elapse(4 * time.Minute)

		assert.ErrorContains(t, w.Health(), "the watch of apiservices has stopped")
		assert.Len(t, c.Served("patch", ""), 1, "what it missed is repaired before the next pass")
	})
}

func TestAWatcherRollsManyWorkloadsAndLetsGoOfTheLeaseMeanwhile(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Minute
		c.rotate("first")
		w := startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), secretCheck(c.deployMany(8)...)))

		c.rotate("second")
		elapse(1500 * time.Millisecond)
		assert.Len(t, c.Served("patch", checks.Deployment), 1, "the canary")
		assert.Empty(t, c.leaseHolder())

		elapse(6 * time.Minute)
		assert.Len(t, c.Served("patch", checks.Deployment), 8)
		assert.Equal(t, 8, w.ever("fixed/Stale"))
		assert.Equal(t, map[string]int{"ok/Healthy": 8}, w.latest())
		assert.Empty(t, c.leaseHolder())
	})
}

func TestASourceThatChangesNowAndThenIsNeverFlapping(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		w := startWatching(t, c.runner(Options{}, secretCheck(c.deploy("apps", "web"))))

		for i := range 8 {
			changed := time.Now()
			c.rotate(fmt.Sprint("value-", i))
			elapse(time.Hour + 17*time.Second)
			patches := c.Served("patch", checks.Deployment)
			require.Len(t, patches, i+1)
			assert.InDelta(t, 11, patches[i].At.Sub(changed).Seconds(), 2, "it waits for settle, and no longer")
		}
		assert.Zero(t, w.ever("pending/Flapping"))
	})
}

func TestAWindowAndTheHourlyCapEndByTheClock(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		midnight, window := time.Now(), Window{Duration: 2 * time.Hour}
		require.NoError(t, window.Start.UnmarshalText([]byte("7 0 * * *")))
		c.rotate("first")
		options := policyWith(func(p *RestartPolicy) { p.Windows, p.MaxPerWorkloadPerHour = []Window{window}, 1 })
		startWatching(t, c.runner(options, secretCheck(c.deploy("apps", "web"))))

		c.rotate("second")
		elapse(30 * time.Minute)
		c.rotate("third")
		elapse(time.Hour)

		patches := c.Served("patch", checks.Deployment)
		require.Len(t, patches, 2)
		assert.Equal(t, 7*time.Minute, patches[0].At.Sub(midnight))
		assert.Equal(t, 67*time.Minute, patches[1].At.Sub(midnight))
	})
}

func TestMaxPerRunCountsFromOnePassToTheNext(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		startWatching(t, c.runner(policyWith(func(p *RestartPolicy) { p.MaxPerRun = 2 }), secretCheck(c.deployMany(3)...)))

		c.rotate("second")
		elapse(9 * time.Minute)
		assert.Len(t, c.Served("patch", checks.Deployment), 2)

		elapse(2 * time.Minute)
		assert.Len(t, c.Served("patch", checks.Deployment), 3)
	})
}

func TestALedgerThatWasRefusedIsTriedAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("second")
		until := time.Now().Add(time.Minute)
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "create" && time.Now().Before(until) {
				return apierrors.NewBadRequest("no")
			}
			return serve()
		}
		w := startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), secretCheck(c.deploy("apps", "web"))))

		elapse(4 * time.Minute)

		assert.Positive(t, w.ever("unknown/LedgerUnavailable"))
		assert.Len(t, c.Served("patch", checks.Deployment), 1)
		assert.Equal(t, map[string]int{"ok/Healthy": 1}, w.latest())
	})
}

func TestAnObjectThatNeverRestsIsStillRepaired(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		slow := secretCheck(c.deploy("apps", "web")).slowed(func(checks.Object) time.Duration { return time.Second })
		startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), slow))

		for range 6000 {
			c.rotate("second")
			elapse(10 * time.Millisecond)
		}

		assert.Len(t, c.Served("patch", checks.Deployment), 1)
		assert.Less(t, len(c.Served("get", checks.Secret)), 60, "6,000 events in a minute")
	})
}

func TestPassesEndAlthoughSomeCheckIsAlwaysInOne(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "version" {
				return io.EOF
			}
			return serve()
		}
		// What cannot be watched is polled more often than either can make a pass.
		slow := watchedBundles(c.setBundle("api", "right")).
			slowed(func(checks.Object) time.Duration { return 41 * time.Second })
		slower := watchedBundles(c.setBundle("other", "right")).
			slowed(func(checks.Object) time.Duration { return 53 * time.Second })
		slower.name = "slower"
		w := startWatching(t, c.runner(Options{}, slow, slower))

		elapse(time.Minute)

		require.NotEmpty(t, w.all())
		assert.True(t, w.all()[0].AfterPass)
		assert.Equal(t, 53*time.Second, w.all()[0].PassTook)
	})
}

func TestAPanicInACheckEndsAWatcher(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		check := watchedBundles(c.setBundle("api", "right"))
		check.judge = func(context.Context, checks.Env, checks.Finding) checks.Finding { panic("a bug") }

		assert.ErrorContains(t, c.runner(Options{}, check).NewWatcher(WatchOptions{}).Run(t.Context()), "a bug")
	})
}
