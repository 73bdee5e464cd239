package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/holder"
)

// injection says whether a new pod would get a sidecar. A dry run would show that
// best, but takes the right to create any pod. So the injectors are looked at instead.
type injection struct {
	// obstacle is empty if it would.
	obstacle, cure string
	injectorDown   bool
	dependsOn      []checks.Object
	err            error
}

type injectionKey struct {
	workload checks.Object
	entry    string
}

func (o *observer) injectionOf(ctx context.Context, s subject) injection {
	next := o.injectionByWebhooks(ctx, s)
	if next.obstacle == "" || next.injectorDown {
		return next
	}
	// A policy inside the API server can inject too, which only a pod that it has changed shows.
	if injected, err := o.youngestHasSidecar(ctx, s); err != nil || injected {
		return injection{err: err}
	}
	return next
}

func (o *observer) injectionByWebhooks(ctx context.Context, s subject) injection {
	return o.injections.Value(injectionKey{s.object, s.entry}, func() injection {
		if _, declared := sidecarIn(s.workload.Template.Spec(), s.Container); declared {
			return injection{}
		}
		return o.askInjectors(ctx, s)
	})
}

// askInjectors requires every webhook that may change a new pod to answer,
// since nothing says which of them adds the sidecar.
func (o *observer) askInjectors(ctx context.Context, s subject) (next injection) {
	holders, err := o.webhooks.Get(checks.MutatingWebhooks, func() (all []holder.Holder, err error) {
		err = o.env.Cluster.List(ctx, checks.Query{Kind: checks.MutatingWebhooks}, func(item runtime.Object) {
			all = append(all, holder.New(item))
		})
		return all, err
	})
	namespace, namespaceErr := apps.In(o.env).Namespaces.Get(ctx, s.object.Namespace)
	if next.err = cmp.Or(err, namespaceErr); next.err != nil {
		return next
	}
	pod := holder.Creation{
		Resource: corev1.Resource("pods"), Namespace: s.object.Namespace, Labels: s.workload.Template.Labels,
	}
	for _, h := range holders {
		for _, e := range h.Entries {
			if !e.Matches(pod) || !e.SelectsNamespace(namespace.Labels) {
				continue
			}
			if next.dependsOn = append(next.dependsOn, h.Object); e.Inapplicable != "" {
				continue
			}
			next.dependsOn = append(next.dependsOn, e.Service.Object)
			b := backend.ObserverOf(o.env).Backend(ctx, e.Service)
			if fault := cmp.Or(b.Fault(), b.Distrust(e.Bundle, time.Now())); fault != nil {
				next.obstacle = fmt.Sprintf("a new one may not get the sidecar while the webhook %s of %s is down: %s",
					e.Part, h.Object, fault.Message)
				next.cure = cmp.Or(fault.Hint, "restore its caBundle") + "; the repair then goes on by itself"
				next.injectorDown = true
				return next
			}
			if len(b.Unreachable) > 0 && b.MissingRule() != "" {
				next.err = b.Unreachable[0]
			}
		}
	}
	if len(next.dependsOn) > 0 {
		return next
	}
	return injection{
		obstacle: "a new one would not get the sidecar: its template lacks it, " +
			"and no mutating webhook is called for its pods",
		cure: "add the sidecar to the template, or have the injector select the pods; the repair then goes on by itself",
	}
}

func (o *observer) youngestHasSidecar(ctx context.Context, s subject) (bool, error) {
	rollout, err := apps.In(o.env).Rollout(ctx, s.workload)
	if err != nil || len(rollout.Current) == 0 {
		return false, err
	}
	youngest := slices.MaxFunc(rollout.Current, func(a, b *apps.Pod) int { return a.Created.Compare(b.Created) })
	return slices.ContainsFunc(youngest.Containers, func(c apps.Container) bool { return c.Name == s.Container }), nil
}
