package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var watchArguments = []string{"--timeout", stormTimeout.String(), "--log-level", "trace"}

// Under --watch the incident happens after the first pass, and no later run may be needed.
func TestWatchSchedules(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+uint64(*schedules+3)/4; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			plan := newSchedule(seed)
			t.Logf("%+v", plan)
			i := newLoomingIncident(t, plan.evicts)
			i.holdWatchersToPromises(plan.watch(i))
		})
	}
}

// It runs alone, as every client loses the API server.
func TestAPIServerRestartsUnderAWatcher(t *testing.T) {
	i := newLoomingIncident(t, false)
	w := i.Watch(scenario.RunOptions{}, i.config, watchArguments...)

	// The watcher is paused, so that it cannot reconnect before the changes are made.
	w.Signal(syscall.SIGSTOP)
	require.NoError(t, i.Cluster.RestartAPIServer(t.Context()))
	i.strike()
	w.Signal(syscall.SIGCONT)

	i.holdWatchersToPromises([]scenario.Watcher{w})
}

// watchFate has most watches fail sooner or later.
func watchFate(random *rand.Rand) faulty.Fault {
	after := time.Duration(random.Int64N(int64(5 * time.Second)))
	expire := faulty.ExpireWhen(func() <-chan time.Time { return time.After(after) })
	return pick(random, faulty.Pass, faulty.CutAfter(after), faulty.CutAfter(after), expire,
		expire, faulty.Expire, faulty.Fail, faulty.Throttle, faulty.Cut)
}

// watch lets faults and a storm of events meet watchers, and returns those that run when
// the faults have ended. One that was signalled is started again, as its pod would be.
func (plan schedule) watch(i *incident) (watchers []scenario.Watcher) {
	var struck, calm atomic.Bool
	var proxies []scenario.RunOptions
	for n := range plan.runners {
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(plan.seed, uint64(1+n)))
		proxies = append(proxies, i.Through(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			fault := faulty.Pass
			mu.Lock()
			switch {
			case faulty.IsWatch(request):
				assert.Contains(i.t, request.Header.Get("Accept"), "as=PartialObjectMetadata;")
				if !calm.Load() {
					fault = watchFate(random)
				}
			case struck.Load() && !calm.Load():
				fault = plan.fateOf(request, random)
			}
			mu.Unlock()
			plan.removeVictimBefore(request, i)
			fault(w, request, server)
		}))
		watchers = append(watchers, i.Watch(proxies[n], i.config, watchArguments...))
	}

	struck.Store(true)
	endStorm := i.rainEvents()
	i.strike()
	began := time.Now()
	elapsed := func(length time.Duration) {
		i.Eventually("the faults have had their time", func() bool { return time.Since(began) > length })
	}
	for n, r := range plan.runners {
		if r.signal != nil {
			elapsed(time.Duration(r.atRequest) * 20 * time.Millisecond)
			watchers[n].Signal(r.signal)
			ended := watchers[n].Wait()
			i.secrets.assertAbsent(i.t, ended.Stdout+ended.Stderr)
			watchers[n] = i.StartWatching(proxies[n], i.config, watchArguments...)
		}
	}
	elapsed(stormTimeout * 2 / 3)
	calm.Store(true)
	assert.Positive(i.t, endStorm())
	return watchers
}

// rainEvents keeps writing the metadata of the Secrets that findings rest on. As
// kubectl apply does, it puts a value where a watch of metadata receives it.
func (i *incident) rainEvents() (end func() int) {
	count := 0
	return i.Meanwhile(40*time.Millisecond, func(ctx context.Context, _ objects.Client) error {
		count++
		patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: "%s %d"}}}`,
			corev1.LastAppliedConfigAnnotation, i.secrets[count%2], count)
		_, err := i.Cluster.Kube.CoreV1().Secrets(i.Namespace).
			Patch(ctx, []string{"db", "tls"}[count%2], "application/merge-patch+json", patch, metav1.PatchOptions{})
		return err
	})
}

// holdWatchersToPromises waits until each watcher calls everything healthy, which must then be so.
func (i *incident) holdWatchersToPromises(watchers []scenario.Watcher) {
	t := i.t
	for _, w := range watchers {
		i.EventuallySucceeds("the watchers have repaired everything", func() error { return i.unrepaired(w) })
	}
	for _, w := range watchers {
		assert.Equal(t, "ok\n", w.Get("/healthz"))
		i.secrets.assertAbsent(t, w.Get("/metrics"))
		result := w.Stop()
		i.secrets.assertAbsent(t, result.Stdout+result.Stderr)
		for _, reason := range []string{"Reverted", "Halted", "RolloutFailed", "RestartIneffective"} {
			assert.NotContains(t, result.Stdout, `"`+reason+`"`, "nobody did that")
		}
	}
	events, err := i.Cluster.Kube.CoreV1().Events("").
		List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend"})
	require.NoError(t, err)
	i.secrets.assertAbsent(t, events.String())
	i.holdToPromises(nil).RepairsNothing()
}

func (i *incident) unrepaired(w scenario.Watcher) error {
	i.removal.Lock()
	defer i.removal.Unlock()
	for workload := range i.ailing {
		if workload.GetName() != i.removed && i.births.of(workload.GetName()) == 0 {
			return fmt.Errorf("%s has not been restarted", workload.GetName())
		}
	}
	webhookIsGone := i.removed == i.webhook.Name && !i.recreated
	if !webhookIsGone && string(i.CABundle(i.webhook)) != string(i.ca.PEM()) {
		return fmt.Errorf("the bundle of %s is wrong", i.webhook.Name)
	}
	reports := w.Reports()
	if len(reports) == 0 {
		return fmt.Errorf("process %d has not reported", w.PID())
	}
	for _, finding := range reports[len(reports)-1].Report.Findings {
		if finding.Status != "ok" && finding.Status != "warning" && (!webhookIsGone || finding.Reason != "NotFound") {
			return fmt.Errorf("process %d reports %+v", w.PID(), finding)
		}
	}
	return nil
}
