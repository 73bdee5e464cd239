package notify

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
)

// retries are the pauses after an endpoint has failed.
var retries = wait.Backoff{Duration: 5 * time.Second, Factor: 2, Cap: 5 * time.Minute, Steps: math.MaxInt}

// sender keeps one destination up to date. Only offer may be called from another goroutine.
type sender struct {
	endpoint Endpoint
	cluster  string
	filter   filter
	store    store
	post     func(context.Context, Endpoint, message) error
	log      zerolog.Logger

	// told is the record as this process last knew it. While unsaved is set it is newer than the stored one,
	// and takes its place. So a long-running process repeats nothing while its writes are refused.
	told    record
	unsaved bool

	// offered wakes run.
	offered chan struct{}
	mutex   sync.Mutex
	latest  []checks.Finding
	// repairs are collected apart, since each is in only one report, and a later report may replace that one.
	repairs []change
}

func (s *sender) offer(findings []checks.Finding) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.latest = findings
	if s.endpoint.wants(checks.Fixed) {
		s.repairs = append(s.repairs, repairsIn(findings)...)
	}
	s.wake()
}

func (s *sender) wake() {
	select {
	case s.offered <- struct{}{}:
	default:
	}
}

func (s *sender) latestReport() report {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return newReport(s.latest)
}

// take returns the latest report, and the repairs since the last call.
func (s *sender) take() (report, []change) {
	s.mutex.Lock()
	latest, repairs := s.latest, s.repairs
	s.repairs = nil
	s.mutex.Unlock()
	return newReport(latest), repairs
}

// run delivers what is offered, until ctx ends.
func (s *sender) run(ctx context.Context, settle time.Duration) {
	backoff := retries
	for {
		select {
		case <-s.offered:
		case <-ctx.Done():
		}
		earlier := s.latestReport()
		if !sleep(ctx, settle) {
			return
		}
		current, repairs := s.take()
		if settle > 0 {
			current.unsettled = changedBetween(earlier, current)
		}
		if len(current.unsettled) > 0 {
			s.wake()
		}

		if err := s.deliver(ctx, current, repairs); err != nil {
			sleep(ctx, max(backoff.Step(), retryAfter(err)))
			s.wake()
		} else {
			backoff = retries
		}
	}
}

// finish makes the last delivery of a process. If that fails, the next process sends the message.
func (s *sender) finish(ctx context.Context) {
	current, repairs := s.take()
	if ctx.Err() != nil {
		if len(repairs) == 0 && !s.unsaved {
			return
		}
		// What an interrupted run could not see is no news about the cluster, but its repairs are.
		current = report{incomplete: true}
	}
	_ = s.deliver(ctx, current, repairs) // It has logged the error, and left the record as it was.
}

// deliver sends one message if the report differs from the record, and returns the endpoint's error.
// The end of ctx does not stop it, since a message that was cut off might have to be repeated.
func (s *sender) deliver(ctx context.Context, current report, repairs []change) error {
	ctx = context.WithoutCancel(ctx)

	// If there is news, mark the record first, so that a run beside this one does not send the same.
	storeErr := s.store.update(ctx, func(stored record) (record, error) {
		if !s.unsaved {
			s.told = stored.withoutMark()
		}
		diff := s.filter.compare(s.told, current, repairs)
		switch {
		case stored.isBeingSent() && (diff.isNews || s.unsaved):
			return stored, errBusy
		case stored.isBeingSent():
			return stored, nil
		case diff.isNews:
			return s.told.marked(), nil
		}
		return diff.next, nil
	})
	diff := s.filter.compare(s.told, current, repairs)
	if !diff.isNews {
		s.told = diff.next
		s.unsaved = s.unsaved && storeErr != nil
		s.warnOfStore(storeErr)
		return nil
	}

	// The message goes even if the record cannot be written: the fault may be a webhook that refuses our writes.
	m := newMessage(s.cluster, diff)
	if storeErr != nil {
		m.notes = append(m.notes, "driftmend cannot record that it has sent this, so it may come again. Its log says why.")
	}
	sendErr := s.post(ctx, s.endpoint, m)
	if sendErr == nil {
		s.log.Info().Msg("notified: " + m.counts)
		s.told = diff.next
	} else {
		s.log.Warn().Err(sendErr).Msg("a notification was not delivered, and will be tried again")
		s.told = s.told.withUnsent(repairs)
	}

	saveErr := s.store.update(ctx, func(record) (record, error) { return s.told, nil })
	s.unsaved = saveErr != nil
	s.warnOfStore(errors.Join(storeErr, saveErr))
	return sendErr
}

func (s *sender) warnOfStore(err error) {
	if err != nil {
		s.log.Warn().Err(err).Msg("the record of notifications cannot be kept, so a later run may repeat them")
	}
}

// sleep reports whether ctx has outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
