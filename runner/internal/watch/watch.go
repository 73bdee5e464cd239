// Package watch tells the engine which objects may have changed. A watch is a
// trigger and never a cache: it asks for metadata only, and keeps none of it,
// since even an annotation can hold a Secret's values.
package watch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/driftmend/driftmend/checks"
)

// Source is the API server, as a watch uses it.
type Source interface {
	// Version returns the resourceVersion of a list of target.
	Version(ctx context.Context, target checks.Query) (string, error)
	// Watch yields *metav1.PartialObjectMetadata.
	Watch(ctx context.Context, target checks.Query, options metav1.ListOptions) (apiwatch.Interface, error)
}

// Set is the watches of one process.
type Set struct {
	streams   []*stream
	queue     *queue
	heartbeat heartbeat
}

// NewSet returns watches that have not begun.
func NewSet(source Source, targets []checks.Query, log zerolog.Logger) *Set {
	s := &Set{queue: newQueue()}
	// Each watch is renewed when its time is up. Many watches get longer, so that an idle process stays quiet.
	lifetime := max(shortestLifetime, time.Duration(len(targets))*renewalSpacing)
	for _, target := range targets {
		s.streams = append(s.streams, &stream{
			source: source, target: target, queue: s.queue, lifetime: lifetime,
			log: log.With().Stringer("watch", objectOf(target)).Logger(),
		})
	}
	return s
}

// startPatience is how long the first pass waits for watches to begin. One that
// begins later costs another observation of what it covers.
const startPatience = 2 * time.Second

// Start begins to watch until ctx ends, and then closes the channel. Whatever
// changes after Start has returned is named in some batch.
func (s *Set) Start(ctx context.Context) <-chan []Change {
	starting, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	var running, listing sync.WaitGroup
	for _, stream := range s.streams {
		listing.Add(1)
		running.Go(func() {
			version, err := stream.source.Version(starting, stream.target)
			if listing.Done(); err != nil {
				// The stream lists again, and reports the error if it lasts.
				version = ""
			}
			stream.run(ctx, version)
		})
	}
	listing.Wait()
	if len(s.streams) > 0 {
		s.heartbeat.source, s.heartbeat.target, s.heartbeat.queue = s.streams[0].source, s.streams[0].target, s.queue
		running.Go(func() { s.heartbeat.run(ctx) })
	}

	batches := make(chan []Change)
	go func() {
		defer close(batches)
		s.queue.deliver(ctx, batches)
		running.Wait()
	}()
	return batches
}

// Silence returns an error for as long as the API server does not answer.
func (s *Set) Silence() error {
	if err := s.heartbeat.silence.Load(); err != nil {
		return *err
	}
	return nil
}

// LacksCRD reports whether a watch has found that the cluster has no such kind.
func (s *Set) LacksCRD(kind checks.Kind) bool {
	return slices.ContainsFunc(s.streams, func(s *stream) bool { return s.target.Kind == kind && s.noCRD.Load() })
}

// Health returns an error if a watch has stopped without saying so. One that fails
// openly does not count: starting the process again would not mend the API server or a role.
func (s *Set) Health() (err error) {
	for _, stream := range s.streams {
		if silent, _ := stream.state(); silent {
			err = errors.Join(err, fmt.Errorf("the watch of %s has stopped: %w", objectOf(stream.target), errSilent))
		}
	}
	return err
}

// Findings says what is polled because it cannot be watched. about is the finding to fill in.
func (s *Set) Findings(about checks.Finding) (findings []checks.Finding) {
	var forbidden []string
	for _, stream := range s.streams {
		var request *checks.RequestError
		switch _, err := stream.state(); {
		case errors.As(err, &request) && request.Denied():
			forbidden = append(forbidden, objectOf(stream.target).String())
		case err != nil && len(findings) == 0:
			message := "a watch has failed, so what it covers is polled: " + err.Error()
			hint := "if this lasts, see whether the API server is healthy, and whether a proxy before it lets watches through"
			findings = append(findings, about.With(checks.Warning, checks.ReasonUnreachable, message).WithHint(hint))
		}
	}
	if len(forbidden) > 0 {
		message := "these may not be watched, and are polled: " + strings.Join(forbidden, ", ")
		findings = append(findings, about.With(checks.Skipped, checks.ReasonForbidden, message).
			WithHint("apply the roles that driftmend rbac --watch prints"))
	}
	return findings
}
