// Package notify tells chats and other endpoints when findings enter or leave the statuses that they ask for.
//
// Each destination has a stored record of the faults that it has been told of, and a message is the difference
// between that record and the latest report. A fault enters the record only after its message was delivered.
// So a message may come twice, but no failure is lost, and a retry describes the cluster as it is then.
package notify

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// Options configures a Notifier.
type Options struct {
	Endpoints []Endpoint
	// Cluster is its name in messages.
	Cluster string
	// StateNamespace holds the records.
	StateNamespace string
	// Narrowing spells out the flags that keep a run from part of the config, and is empty if there are none.
	// A narrowed run calls a missing finding resolved only if a run with the same flags reported it.
	Narrowing string
	Log       zerolog.Logger
}

// Notifier sends the notifications about one cluster. A failure to send is logged as a warning, and the
// message goes with a later report. Its zero value has no destinations.
type Notifier struct{ senders []*sender }

// New returns a Notifier. It sends no request.
func New(client kube.API, options Options) Notifier {
	var n Notifier
	for _, endpoint := range options.Endpoints {
		log := options.Log.With().Str("format", string(endpoint.Format)).Str("urlEnv", endpoint.URLEnv).Logger()
		n.senders = append(n.senders, &sender{
			endpoint: endpoint,
			cluster:  options.Cluster,
			filter: filter{
				Destination: endpoint.Destination,
				narrowing:   options.Narrowing,
				budget:      recordBudget / len(options.Endpoints),
			},
			store:   store{client: client, lease: leaseIn(options.StateNamespace), urlEnv: endpoint.URLEnv, log: log},
			post:    post,
			log:     log,
			offered: make(chan struct{}, 1),
		})
	}
	return n
}

// Send is for a process that makes one run. It sends each destination at most one message, and waits for that.
func (n Notifier) Send(ctx context.Context, findings []checks.Finding) {
	n.Offer(findings)
	parallel.Each(n.senders, func(s *sender) { s.finish(ctx) })
}

// Start is for a process that makes many runs. It sends what is offered in the background, so that no endpoint
// delays a repair, and retries by itself. A verdict is sent once it has held for settle.
// The caller must call stop, which waits for the messages that are on their way.
func (n Notifier) Start(ctx context.Context, settle time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, s := range n.senders {
		running.Go(func() { s.run(ctx, settle) })
	}
	return func() {
		cancel()
		running.Wait()
		parallel.Each(n.senders, func(s *sender) { s.finish(ctx) })
	}
}

// Offer hands over a report's findings, which must not be changed afterwards. It never waits.
func (n Notifier) Offer(findings []checks.Finding) {
	for _, s := range n.senders {
		s.offer(findings)
	}
}
