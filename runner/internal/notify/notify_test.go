package notify

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// world is an API server, and the endpoints by their urlEnv. Its time is that of testing/synctest.
type world struct {
	cluster inmemory.Cluster
	// latency is that of every endpoint.
	latency time.Duration

	mutex sync.Mutex
	// failing holds the error of each endpoint that is down.
	failing map[string]error
	tries   map[string]int
	heard   map[string][]message
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, &world{failing: map[string]error{}, tries: map[string]int{}, heard: map[string][]message{}})
	})
}

// process returns the Notifier of a new process, for destinations that want repairs too.
func (w *world) process(urlEnvs ...string) Notifier {
	options := Options{StateNamespace: "ops", Log: zerolog.Nop()}
	for _, name := range urlEnvs {
		destination := Destination{Format: Slack, URLEnv: name, Statuses: []Status{Failed, Fixed}}
		options.Endpoints = append(options.Endpoints, Endpoint{Destination: destination})
	}
	n := New(&w.cluster, options)
	for _, s := range n.senders {
		s.post = w.post
	}
	return n
}

func (w *world) post(_ context.Context, to Endpoint, m message) error {
	time.Sleep(w.latency)
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.tries[to.URLEnv]++
	err := w.failing[to.URLEnv]
	if err == nil {
		w.heard[to.URLEnv] = append(w.heard[to.URLEnv], m)
	}
	return err
}

// fail has an endpoint answer with err, or work again if that is nil.
func (w *world) fail(urlEnv string, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.failing[urlEnv] = err
}

// after lets the fake time pass, and returns the counts of each message that an endpoint has had.
func (w *world) after(pause time.Duration, urlEnv string) (counts []string) {
	time.Sleep(pause)
	synctest.Wait()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	for _, m := range w.heard[urlEnv] {
		counts = append(counts, m.counts)
	}
	return counts
}

func (w *world) lease() *coordinationv1.Lease {
	return inmemory.Peek[*coordinationv1.Lease](&w.cluster, leaseIn("ops"))
}

var (
	halted   = onWeb("failed/Halted")
	healthy  = onWeb("ok/Healthy")
	repaired = onWeb("fixed/SourceChanged")
	errDown  = errors.New("it is down")
)

func TestALaterProcessSendsOnlyToTheEndpointThatFailed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.process("A", "B").Send(t.Context(), healthy)
		assert.Nil(t, w.lease())

		w.fail("B", errDown)
		w.process("A", "B").Send(t.Context(), halted)
		w.fail("B", nil)
		w.process("A", "B").Send(t.Context(), halted)
		version := w.lease().ResourceVersion
		w.process("A", "B").Send(t.Context(), halted)
		assert.Equal(t, version, w.lease().ResourceVersion, "with no news, nothing is written")

		w.process("A").Send(t.Context(), healthy)
		assert.Equal(t, []string{"1 failed", "1 resolved"}, w.after(0, "A"))
		assert.Equal(t, []string{"1 failed"}, w.after(0, "B"))
		assert.Len(t, w.lease().Annotations, 1, "an empty record is removed, and that of another destination stays")
	})
}

func TestRepairsAreKeptForAnEndpointThatIsDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fail("A", errDown)
		for i := range 30 {
			w.process("A").Send(t.Context(), findings(found(deployment(fmt.Sprint(i)), "", "fixed/SourceChanged")))
		}
		w.fail("A", nil)
		w.process("A").Send(t.Context(), healthy)
		w.process("A").Send(t.Context(), healthy)

		require.Equal(t, []string{"30 fixed"}, w.after(0, "A"))
		assert.Len(t, w.heard["A"][0].changes, maxUnsentRepairs)
	})
}

func TestAProcessThatIsStoppedSendsItsRepairsAndEndsNoFault(t *testing.T) {
	otherRepaired := findings(found(deployment("other"), "", "fixed/SourceChanged"))
	for name, stopped := range map[string]func(context.Context, context.CancelFunc, Notifier){
		"one run": func(ctx context.Context, interrupt context.CancelFunc, n Notifier) {
			interrupt()
			n.Send(ctx, otherRepaired)
		},
		"a scheduled run": func(ctx context.Context, interrupt context.CancelFunc, n Notifier) {
			stop := n.Start(ctx, 0)
			interrupt()
			synctest.Wait()
			n.Offer(otherRepaired)
			stop()
		},
		"a watcher, while the verdict settles": func(ctx context.Context, _ context.CancelFunc, n Notifier) {
			stop := n.Start(ctx, time.Minute)
			n.Offer(otherRepaired)
			synctest.Wait()
			stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.process("A").Send(t.Context(), halted)
				ctx, interrupt := context.WithCancel(t.Context())
				defer interrupt()

				stopped(ctx, interrupt, w.process("A"))

				w.process("A").Send(t.Context(), halted)
				assert.Equal(t, []string{"1 failed", "1 fixed"}, w.after(0, "A"))
			})
		})
	}
}

func TestRunsAtOnceSendEachDestinationOneMessage(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = 3 * time.Second
		// Each request takes a moment, so that the writes conflict.
		w.cluster.Before(func(string) error {
			time.Sleep(time.Millisecond)
			return nil
		})
		destinations := []string{"A", "B", "C", "D", "E", "F", "G", "H"}
		runs := []Notifier{w.process(destinations...), w.process(destinations...), w.process(destinations...)}

		parallel.Each(runs, func(n Notifier) { n.Send(t.Context(), halted) })

		for _, name := range destinations {
			assert.Equal(t, []string{"1 failed"}, w.after(0, name), name)
		}
	})
}

func TestARunWithNoNewsDoesNotWaitForOneThatIsSending(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = sendTimeout
		var sending sync.WaitGroup
		sending.Go(func() { w.process("A").Send(t.Context(), repaired) })
		synctest.Wait()
		began, version := time.Now(), w.lease().ResourceVersion

		w.process("A").Send(t.Context(), healthy)

		assert.Zero(t, time.Since(began))
		assert.Equal(t, version, w.lease().ResourceVersion, "the other's mark stays")
		sending.Wait()
	})
}

// A run whose requests all fail from some moment on is as good as killed then.
func TestNoFailureIsLostWhereverARunIsKilled(t *testing.T) {
	const requestsOfADelivery = 4
	for name, c := range map[string]struct{ before, killed []checks.Finding }{
		"while it reports the failure":      {before: healthy, killed: halted},
		"while it reports an earlier's end": {before: halted, killed: healthy},
	} {
		// A run that is killed before its mark is stored has sent nothing.
		for served := 2; served <= requestsOfADelivery; served++ {
			for _, endpointErr := range []error{nil, errDown} {
				t.Run(fmt.Sprint(name, served, endpointErr), func(t *testing.T) {
					inWorld(t, func(t *testing.T, w *world) {
						w.process("A").Send(t.Context(), c.before)
						requests := 0
						w.cluster.Before(func(string) error {
							requests++
							if requests > served {
								return errDown
							}
							return nil
						})
						w.fail("A", endpointErr)
						w.process("A").Send(t.Context(), c.killed)
						w.cluster.Intercept = nil
						w.fail("A", nil)

						w.process("A").Send(t.Context(), halted)

						heard := w.after(0, "A")
						require.NotEmpty(t, heard)
						assert.Equal(t, "1 failed", heard[len(heard)-1])
					})
				})
			}
		}
	}
}

func TestADamagedRecordBeginsAnew(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.process("A").Send(t.Context(), halted)
		lease := w.lease()
		lease.Annotations[annotationPrefix+"A"] = "garbage"
		w.cluster.Put(lease)

		w.process("A").Send(t.Context(), halted)
		w.process("A").Send(t.Context(), halted)

		assert.Equal(t, []string{"1 failed", "1 failed"}, w.after(0, "A"))
	})
}

func TestARecordOfVersion02IsCarriedOn(t *testing.T) {
	const stored = `{"full":true,"moreRepairs":2,"open":[
		{"check":"revision","object":{"kind":"Deployment","namespace":"shop","name":"web"},
			"status":"failed","reason":"Halted"},
		{"check":"revision","object":{"kind":"Deployment","namespace":"shop","name":"gone"},
			"status":"failed","reason":"Halted"}
	],"repairs":[
		{"check":"revision","object":{"kind":"Deployment","namespace":"shop","name":"cart"},
			"status":"fixed","reason":"SourceChanged","resolved":false,"message":"the cause"}
	]}`
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := io.WriteString(writer, stored)
	require.NoError(t, errors.Join(err, writer.Close()))

	inWorld(t, func(t *testing.T, w *world) {
		annotations := map[string]string{annotationPrefix + "A": base64.StdEncoding.EncodeToString(compressed.Bytes())}
		w.cluster.Put(&coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: "ops", Name: LeaseName, Annotations: annotations},
			Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("killed"), RenewTime: new(metav1.NowMicro())},
		})

		w.process("A").Send(t.Context(), append(findings(found(deployment("new"), "", "failed/Halted")), halted...))

		assert.Equal(t, []string{"1 failed, 3 fixed, 1 resolved"}, w.after(0, "A"))
	})
}

func TestALongRunningProcessWhoseWritesHangSendsOnceAndSavesLater(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var recovered atomic.Bool
		w.cluster.Intercept = func(r inmemory.Request, serve func() error) error {
			if r.Verb != "get" && !recovered.Load() {
				time.Sleep(storeTimeout)
				return context.DeadlineExceeded
			}
			return serve()
		}
		n := w.process("A")
		stop := n.Start(t.Context(), 0)
		for range 5 {
			n.Offer(halted)
			require.Equal(t, []string{"1 failed"}, w.after(time.Minute, "A"))
		}
		assert.Contains(t, w.heard["A"][0].notes[0], "cannot record")

		recovered.Store(true)
		stop()
		w.process("A").Send(t.Context(), halted)
		assert.Len(t, w.after(0, "A"), 1)
	})
}

func TestALongRunningProcessRetriesByItselfWithGrowingPauses(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.fail("A", errDown)
		w.fail("B", &refusal{retryAfter: 20 * time.Minute})
		n := w.process("A", "B", "C")
		defer n.Start(t.Context(), 0)()
		n.Offer(halted)
		assert.Len(t, w.after(time.Second, "C"), 1)

		w.after(10*time.Minute, "A")
		// After 0, 5, 15, 35, 75, 155 and 315 seconds.
		assert.Equal(t, map[string]int{"A": 7, "B": 1, "C": 1}, w.tries)
		w.fail("A", nil)
		w.fail("B", nil)
		assert.Len(t, w.after(retries.Cap, "A"), 1)
		assert.Empty(t, w.after(0, "B"))
		assert.Len(t, w.after(retries.Cap, "B"), 1)
	})
}

func TestOffersNeverWaitAndLoseNoRepair(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.latency = sendTimeout
		n := w.process("A")
		defer n.Start(t.Context(), 0)()
		began := time.Now()
		for _, findings := range [][]checks.Finding{halted, repaired, healthy} {
			n.Offer(findings)
			synctest.Wait()
		}
		assert.Zero(t, time.Since(began))

		require.Equal(t, []string{"1 failed", "1 resolved"}, w.after(time.Minute, "A"))
		assert.Equal(t, checks.Fixed, w.heard["A"][1].changes[0].Status)
	})
}

func TestAVerdictMustSettle(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		n := w.process("A")
		defer n.Start(t.Context(), 5*time.Second)()
		n.Offer(healthy)
		w.after(4*time.Second, "A")
		n.Offer(halted)
		w.after(2*time.Second, "A")
		n.Offer(healthy)
		assert.Empty(t, w.after(time.Minute, "A"))

		n.Offer(healthy)
		w.after(4*time.Second, "A")
		n.Offer(halted)
		assert.Len(t, w.after(10*time.Second, "A"), 1, "it needs no further report")
	})
}
