package restart

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A step of the gate takes time for every restart that waits. So under a watcher, a namespace with thousands of them
// is left out of most steps, and its decisions stand meanwhile.

// view returns what the next step decides on.
func (c *Coordinator) view() findings.View {
	followed, resting := c.gatherer.followed(c.keeper.ledger), c.rests.Resting(time.Now())
	for {
		view := c.Store.View(followed, sets.KeySet(resting))
		before, shared := len(resting), c.sharedSourcesIn(view, followed)
		// The canaries and waves of a shared source cannot be decided on without all of its users.
		maps.DeleteFunc(resting, func(namespace string, _ time.Time) bool {
			return slices.ContainsFunc(shared, func(source checks.Object) bool {
				source.Namespace = namespace
				return c.Store.Names(source)
			})
		})
		if len(resting) < before {
			continue
		}
		for _, until := range resting {
			c.Store.Enqueue(findings.Restarts, time.Until(until))
		}
		return view
	}
}

// sharedSourcesIn returns those that any restart in a partial view is for.
func (c *Coordinator) sharedSourcesIn(view findings.View, followed map[checks.Object]ledger.Attempt) []checks.Object {
	if !view.Partial {
		return nil
	}
	policy, shared := c.Policy.Within(c.gatherer.installed.limits), sets.New[checks.Object]()
	for workload, w := range view.Workloads {
		causes := followed[workload].Causes
		if w.Request != nil {
			causes = slices.Concat(causes, w.Request.Causes)
		}
		for _, cause := range causes {
			if reach := policy.Reach(cause.Source); reach != cause.Source {
				shared.Insert(reach)
			}
		}
	}
	return shared.UnsortedList()
}

// charge has each namespace pay for its part in a step: its reads, its workloads, and their windows.
func (c *Coordinator) charge(view findings.View, reads map[string]*kube.Meter) {
	if !c.Store.Limits.Stays() {
		return
	}
	const perWorkload, perWindows = 100 * time.Microsecond, 5 * time.Millisecond
	costs, windows := map[string]time.Duration{}, sets.New[[2]string]()
	for namespace, meter := range reads {
		costs[namespace] = meter.Cost()
	}
	for workload, w := range view.Workloads {
		costs[workload.Namespace] += perWorkload
		if w.Request != nil && w.Request.AsRead.Annotations[apps.WindowsAnnotation] != "" {
			windows.Insert([2]string{workload.Namespace, w.Request.AsRead.Annotations[apps.WindowsAnnotation]})
		}
	}
	for text := range windows {
		costs[text[0]] += perWindows
	}
	for namespace, cost := range costs {
		c.rests.Worked(namespace, cost, time.Now())
	}
}

// wakeSlotHolders keeps a namespace from resting on slots that another waits for.
func (c *Coordinator) wakeSlotHolders() {
	waiting, holders := sets.New[string](), sets.New[string]()
	for workload, decision := range c.poller.decisions {
		switch {
		case decision.Reason == gate.ReasonConcurrencyLimit:
			waiting.Insert(workload.Namespace)
		case decision.Next.Polls() && c.keeper.ledger.Histories[workload].Last().Standstill == nil:
			holders.Insert(workload.Namespace)
		}
	}
	for namespace := range holders {
		if waiting.Len() > 1 || waiting.Len() == 1 && !waiting.Has(namespace) {
			c.wake(namespace)
		}
	}
}

func (c *Coordinator) wake(namespace string) {
	c.rests.Wake(namespace)
	c.Wake(namespace)
}
