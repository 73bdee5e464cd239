package backend

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// Observer looks at each Service once in an observation, however many entries
// of however many checks call it.
type Observer struct {
	cluster   checks.Cluster
	workloads *apps.Snapshot
	backends  memo.Cache[key, Backend]
	views     memo.Cache[Service, View]
	pods      memo.Cache[checks.Object, *corev1.Pod]
	podLabels memo.Cache[Service, labels.Set]
	paths     memo.Cache[route, View]
}

// key has an owner under servedBy, whose handshakes are fenced by reads of the
// pods and so cannot be shared with others.
type key struct {
	service Service
	owner   checks.Object
}

// ObserverOf returns the Observer of an observation.
func ObserverOf(env checks.Env) *Observer {
	return checks.Shared(env, func() *Observer { return &Observer{cluster: env.Cluster, workloads: apps.In(env)} })
}

// Backend shakes hands with the ready endpoints of a Service.
func (o *Observer) Backend(ctx context.Context, s Service) Backend {
	return o.OwnedBackend(ctx, s, checks.Object{})
}

// OwnedBackend also finds out which of the endpoints are pods of a workload.
func (o *Observer) OwnedBackend(ctx context.Context, s Service, owner checks.Object) Backend {
	return o.backends.Value(key{s, owner}, func() Backend {
		unready := sets.New[string]()
		b, err := o.visit(ctx, s, owner, func(name string) { unready.Insert(name) })
		if err != nil {
			return Backend{Service: s, Unreachable: []error{err}}
		}
		b.Unready = sets.List(unready)
		if meshed := b.Seen.Where(s.showsMeshIdentity); len(meshed) > 0 {
			b.Seen = slices.DeleteFunc(b.Seen, s.showsMeshIdentity)
			sign := "it shows a mesh's certificate, for " + prose.Quote(meshed[0].Chain[0].URIs[0].String())
			b.Intercepted = o.Interception(ctx, meshed[0].Endpoint, sign)
		}
		return b
	})
}

// attempt is a handshake, or why there was none.
type attempt struct {
	Handshake
	err error
}

func (o *Observer) visit(
	ctx context.Context, s Service, owner checks.Object, unready func(name string),
) (Backend, error) {
	endpoints, unrouted, err := findEndpoints(ctx, o.cluster, s, unready)
	if err != nil || unrouted != nil && (owner.Name == "" || unrouted.Reason != ReasonNoEndpoints) {
		return Backend{Service: s, Unrouted: unrouted}, err
	}
	owned := map[string]*apps.Pod{}
	if owner.Name != "" {
		rollout, err := o.workloads.RolloutOf(ctx, owner)
		if err != nil {
			return Backend{}, err
		}
		if unrouted != nil {
			// A pod that is ready already may have yet to be listed among the endpoints.
			starting := slices.ContainsFunc(rollout.Live(), func(pod *apps.Pod) bool {
				return pod.Stuck == nil && (!pod.Ready || time.Since(pod.Since) < time.Minute)
			})
			return Backend{Service: s, Unrouted: unrouted, Starting: starting}, nil
		}
		for _, pod := range slices.Concat(rollout.Current, rollout.Held, rollout.Old) {
			owned[pod.Name] = pod
		}
	}
	attempts := o.shakeHands(ctx, s, endpoints, owned)
	b := sortAttempts(s, attempts)
	if !slices.ContainsFunc(b.Broken, func(e BrokenEndpoint) bool { return e.Err.Failure != checks.TLSFailed }) {
		return b, nil
	}

	// A pod that is shutting down stops listening a moment before it leaves the
	// endpoints, and a port-forward can be cut. Neither lasts for a second look.
	if endpoints, unrouted, err = findEndpoints(ctx, o.cluster, s, unready); err != nil || unrouted != nil {
		return Backend{Service: s, Unrouted: unrouted}, err
	}
	attempts = slices.DeleteFunc(attempts, func(a attempt) bool {
		return a.err != nil || !slices.Contains(endpoints, a.Endpoint)
	})
	endpoints = slices.DeleteFunc(endpoints, func(e checks.Endpoint) bool {
		return slices.ContainsFunc(attempts, func(a attempt) bool { return a.Endpoint == e })
	})
	return sortAttempts(s, append(attempts, o.shakeHands(ctx, s, endpoints, owned)...)), nil
}

var errGaveUp = fmt.Errorf("it was not tried, since %d other endpoints gave no answer", parallel.Limit)

// shakeHands gives up after one round of timeouts, so that a Service with a
// thousand endpoints that hang costs no more time than one with a few.
func (o *Observer) shakeHands(
	ctx context.Context, s Service, endpoints []checks.Endpoint, owned map[string]*apps.Pod,
) []attempt {
	var timeouts atomic.Int32
	return parallel.Map(endpoints, func(endpoint checks.Endpoint) attempt {
		h := Handshake{Endpoint: endpoint}
		if timeouts.Load() >= parallel.Limit {
			return attempt{h, errGaveUp}
		}
		served, err := o.cluster.Handshake(ctx, endpoint, s.Host())
		if errors.Is(err, context.DeadlineExceeded) {
			timeouts.Add(1)
		}
		h.Chain, h.Route, h.NeedsClientCertificate = served.Chain, served.Route, served.NeedsClientCertificate
		if before := owned[endpoint.Pod.Name]; before != nil && err == nil {
			h.Owned, err = true, o.confirmServing(ctx, before, endpoint)
		}
		return attempt{h, err}
	})
}

// sortAttempts tells a broken endpoint from one that only we cannot reach. A
// failure in TLS is the server's own. A refusal, a hang-up or silence may be a
// NetworkPolicy's or a mesh's, unless another endpoint answered by the same route.
func sortAttempts(s Service, attempts []attempt) Backend {
	b, working := Backend{Service: s}, map[string]bool{}
	for _, a := range attempts {
		if b.Ready = append(b.Ready, a.Endpoint); a.err == nil {
			b.Seen, working[a.Route] = append(b.Seen, a.Handshake), true
		}
	}
	for _, a := range attempts {
		var failure *checks.HandshakeError
		switch {
		case a.err == nil:
		case errors.As(a.err, &failure) && (failure.Failure == checks.TLSFailed || working[failure.Route]):
			b.Broken = append(b.Broken, BrokenEndpoint{a.Endpoint, failure})
		default:
			b.Unreachable = append(b.Unreachable, fmt.Errorf("%s: %w", a.Endpoint, a.err))
		}
	}
	return b
}

// ErrPodChanged means that a pod was not ready from before its handshake until after it.
var ErrPodChanged = errors.New("it is starting or stopping")

// confirmServing reads a pod again after its handshake. If it is the same pod,
// was ready all along and still has the address, the certificate was its own.
func (o *Observer) confirmServing(ctx context.Context, before *apps.Pod, endpoint checks.Endpoint) error {
	after, err := checks.Get[corev1.Pod](ctx, o.cluster, endpoint.Pod)
	if err != nil {
		return err
	}
	if now := apps.NewPod(after); now.UID != before.UID || !before.Ready || !now.Ready || !now.Since.Equal(before.Since) {
		return ErrPodChanged
	}
	if !slices.Contains(after.Status.PodIPs, corev1.PodIP{IP: endpoint.Address}) {
		return fmt.Errorf("the endpoint's address %s is not the pod's", endpoint.Address)
	}
	return nil
}
