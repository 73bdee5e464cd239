package watch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/driftmend/driftmend/checks"
)

const (
	// The API server is asked to end each watch after its lifetime. It sends no
	// heartbeat that can be relied on, so that end is the only sure sign of its life.
	shortestLifetime, renewalSpacing = 2 * time.Minute, 8 * time.Second
	// overrun is how much longer a watch may stay open before it counts as silent.
	// The next has trialLifetime, so that it is soon known to work.
	overrun, trialLifetime = 15 * time.Second, 10 * time.Second
	// established is how long a watch must last to have worked.
	established = 3 * time.Second
	// A watch that failed is tried again after pauses that grow from shortestPause
	// to longestPause, or to its polling period if it fails although the list works.
	shortestPause, longestPause = 250 * time.Millisecond, 4 * time.Second
	// What cannot be watched is polled. A whole kind takes a pass, and so is polled less often.
	objectPolling, kindPolling = 10 * time.Second, 30 * time.Second
)

var (
	errSilent   = errors.New("it neither delivered an event nor ended when its time was up")
	errCutShort = errors.New("it ended as soon as it had begun")
)

// stream keeps one watch going.
type stream struct {
	source   Source
	target   checks.Query
	queue    *queue
	lifetime time.Duration
	log      zerolog.Logger
	// noCRD is set while the cluster has no such kind.
	noCRD atomic.Bool

	mu sync.Mutex
	// silent is set from when a watch overran its time until one shows life.
	silent bool
	// failures counts those since a watch last worked, and err is the last of them.
	failures int
	err      error
}

// run watches from version or, if that is empty, from a new list. Whenever events may
// have been missed, it has all that the target covers observed again.
func (s *stream) run(ctx context.Context, version string) {
	everything, polling := Change{Object: objectOf(s.target)}, kindPolling
	if s.target.Name != "" {
		polling = objectPolling
	}
	var (
		polledAt time.Time
		backoff  wait.Backoff
	)
	for ; ; version = "" {
		var err error
		if version == "" {
			if version, err = s.source.Version(ctx, s.target); err == nil {
				s.queue.add(everything)
				polledAt = time.Now()
			}
		}
		// The roles of an earlier release lack the CSI driver's kind. The check says so if a workload needs it.
		notAllowed := s.target.Kind == checks.MountStatus && apierrors.IsForbidden(err)
		s.noCRD.Store(s.target.Kind.Custom() && apierrors.IsNotFound(err) || notAllowed)
		if s.noCRD.Load() {
			// A cluster may lack the CRD for good. Asking again costs as much as renewing a watch would.
			s.recovered()
			s.showedLife()
			if !sleep(ctx, s.lifetime) {
				return
			}
			continue
		}
		longest := longestPause
		if err == nil {
			longest = polling
			err = s.follow(ctx, version)
		}
		if ctx.Err() != nil {
			return
		}
		if s.failed(err) == 1 {
			polledAt = time.Now()
			backoff = wait.Backoff{Duration: shortestPause, Factor: 2, Cap: polling, Steps: math.MaxInt}
		}
		pause := min(backoff.Step(), longest)
		if apierrors.IsForbidden(err) {
			pause = polling
		}
		if !sleep(ctx, pause) {
			return
		}
		if time.Since(polledAt) >= polling {
			s.queue.add(everything)
			polledAt = time.Now()
		}
	}
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

// follow passes on events until the watch cannot go on from where it was. When
// a connection ends, the RetryWatcher resumes after the last event or bookmark.
func (s *stream) follow(ctx context.Context, version string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	overdue := time.AfterFunc(s.lifetime+overrun, func() { stop(errSilent) })
	defer overdue.Stop()
	// A watch of quiet objects shows that it works by staying open.
	lasted := time.AfterFunc(established, s.recovered)
	defer lasted.Stop()

	var (
		opened time.Time
		// The API server also ends a watch that falls behind a flood of events. That one can go on from where it was.
		delivered atomic.Bool
	)
	// The RetryWatcher would try again for ever, and in silence, after most errors.
	open := func(ctx context.Context, options metav1.ListOptions) (apiwatch.Interface, error) {
		switch {
		case opened.IsZero():
		case !delivered.Swap(false) && time.Since(opened) < established:
			stop(errCutShort)
			return nil, errCutShort
		default:
			s.showedLife()
		}
		lifetime := wait.Jitter(s.lifetime, 0.5)
		if silent, _ := s.state(); silent {
			lifetime = trialLifetime
		}
		opened = time.Now()
		options.TimeoutSeconds = new(int64(lifetime.Seconds()))
		overdue.Reset(lifetime + overrun)
		watcher, err := s.source.Watch(ctx, s.target, options)
		if err != nil {
			stop(err)
		}
		return watcher, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, version, &cache.ListWatch{WatchFuncWithContext: open})
	if err != nil {
		return err
	}
	events := newTranslator(s.target.Kind)
	for event := range watcher.ResultChan() {
		meta, isObject := event.Object.(*metav1.PartialObjectMetadata)
		switch {
		case event.Type == apiwatch.Error:
			stop(apierrors.FromObject(event.Object))
		case !isObject:
			stop(fmt.Errorf("the API server sent a %T, and not metadata", event.Object))
		default:
			s.showedLife()
			delivered.Store(true)
			if change, matters := events.translate(meta, event.Type == apiwatch.Deleted); matters {
				change.Version = meta.ResourceVersion
				s.queue.add(change)
			}
		}
	}
	return context.Cause(ctx)
}

// failed notes why a watch has ended, and returns the number of failures in a row.
func (s *stream) failed(err error) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !errors.As(err, new(*checks.RequestError)) {
		err = &checks.RequestError{Access: checks.Access{Verb: "watch", Object: objectOf(s.target)}, Err: err}
	}
	switch {
	case s.err != nil && s.err.Error() == err.Error():
	case apierrors.IsResourceExpired(err) || apierrors.IsGone(err):
		s.log.Info().Msg("the watch has expired, so what it covers is observed again")
	default:
		s.log.Warn().Err(err).Msg("what this watch covers is polled until it works")
	}
	s.silent = s.silent || errors.Is(err, errSilent)
	s.failures++
	s.err = err
	return s.failures
}

func (s *stream) recovered() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		s.log.Info().Msg("watching again")
	}
	s.failures, s.err = 0, nil
}

func (s *stream) showedLife() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = false
}

// state returns an error only if it is likely to last. One expired or cut watch is routine.
func (s *stream) state() (silent bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures > 1 || apierrors.IsForbidden(s.err) {
		err = s.err
	}
	return s.silent, err
}
