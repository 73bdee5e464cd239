package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/watch"
)

// Update is the state of a run that stays.
type Update struct {
	Result
	Reactions []findings.Reaction
	// PassTook is how long the latest pass lasted, and AfterPass is set in the first update after it.
	PassTook  time.Duration
	AfterPass bool
}

const (
	// reviewDelay lets the observations and writes that one event causes end before they are
	// reported. Under a stream of events, reviewPatience is the longest that an update waits.
	reviewDelay, reviewPatience = 500 * time.Millisecond, 2 * time.Second
	// An update takes time for each finding that is not healthy, so with thousands of them it is followed by a rest.
	restPerFinding, longestRest = time.Millisecond, 5 * time.Second
	// fixedFor is how long after a repair another update says that all is well, if nothing else happens.
	fixedFor = 15 * time.Second
	// ledgerDelay merges the events about the ledger.
	ledgerDelay = time.Second
)

// Watch makes a run that stays until ctx ends, and reacts to events. It calls publish with the state of the
// whole cluster after anything was observed. Those calls do not overlap.
func Watch(ctx context.Context, options Options, watches *watch.Set, publish func(Update)) Result {
	options.Stays = true
	watching, stopWatching := context.WithCancel(ctx)
	events := watches.Start(watching)
	e := Start(ctx, options)
	e.Pass()

	var beside sync.WaitGroup
	beside.Go(func() {
		for changes := range events {
			for _, change := range changes {
				e.notice(change, watches)
			}
		}
	})
	beside.Go(e.keepSchedule)
	e.publishUpdates(publish)

	stopWatching()
	beside.Wait()
	e.Stop()
	return e.Result()
}

// keepSchedule makes the passes that find what no event shows.
func (e *Engine) keepSchedule() {
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.nextPass():
		}
		// The roles may have been mended. If not, this pass finds that again.
		e.scope.setForbidden(nil)
		if e.restarts != nil {
			e.restarts.BeginPeriod()
		}
		e.rereadLedger(ledgerDelay)
		e.Pass()
	}
}

// notice has whatever an event may have changed observed again.
func (e *Engine) notice(change watch.Change, watches *watch.Set) {
	object := change.Object
	switch {
	case change.Silence:
		e.queue.wake()
		return
	case object.Name == "":
		e.missed(object)
		return
	case change.Flood:
		e.flooded(object.Name)
		return
	case object.Kind == checks.Secret && object.Namespace == e.StateNamespace &&
		strings.HasPrefix(object.Name, ledger.Name):
		if e.restarts != nil {
			e.restarts.ShardChanged(object.Name, change.Version, ledgerDelay)
		}
		return
	}
	e.store.Changed(object, change.At)
	if owner := change.Owner; owner.Name != "" && e.Scope.Pods != "" {
		e.store.Changed(owner, change.At)
		if change.PodLabels {
			e.announce(owner, owner)
		}
	}

	// An object that no finding names may have opted in, or have come under a selector.
	pods := object.Sibling(checks.Pod, "")
	switch {
	case object.Kind == checks.Namespace:
		pods.Namespace = object.Name
		e.announce(pods, pods)
		if e.Scope.Selector != "" {
			e.queue.add(selectorKey, 0)
		}
	case change.PodLabels:
		e.announce(pods, object)
	case !change.StatusOnly:
		e.announce(object, object)
	}
	// A Rollout takes its opt-in and its annotations from the Deployment that its workloadRef names.
	if object.Kind == checks.Deployment && !change.StatusOnly && !watches.LacksCRD(checks.ArgoRollout) {
		rollouts := object.Sibling(checks.ArgoRollout, "")
		e.store.Changed(rollouts, change.At)
		e.announce(rollouts, rollouts)
	}
}

// announce has an object observed by the checks that search among some.
func (e *Engine) announce(among, object checks.Object) {
	for _, c := range e.checks {
		if c.searches(among) && (among.Name != "" || e.Scope.Searches(among.Namespace)) {
			e.store.Announce(c.Name(), object)
		}
	}
}

// flooded has a whole namespace observed again.
func (e *Engine) flooded(namespace string) {
	e.store.Changed(checks.NamespaceObject(namespace), time.Time{})
	for _, kind := range append(checks.WorkloadKinds(), checks.AnyOwner, checks.Pod) {
		all := checks.Object{Kind: kind, Namespace: namespace}
		e.announce(all, all)
	}
	if namespace == e.StateNamespace {
		e.rereadLedger(ledgerDelay)
	}
}

// missed has each check that reads a kind make a pass, also if it is making one: that
// may have read the object before it changed. The zero Object stands for all kinds.
func (e *Engine) missed(kind checks.Object) {
	// Namespaces bear on every check, by way of the scope.
	all := kind == checks.Object{} || kind.Kind == checks.Namespace
	e.store.Recheck(checks.NamespaceObject(""))
	for _, c := range e.checks {
		if all || c.reads(kind) {
			e.queue.add(c.passKey(), 0)
			e.overtakePass(c)
		}
	}
	if all || kind.Kind == checks.Secret {
		e.rereadLedger(ledgerDelay)
	}
}

// publishUpdates returns when the run has ended. Until each check has made a pass, an update would be
// about only a part of the cluster.
func (e *Engine) publishUpdates(publish func(Update)) {
	var last *Update
	for {
		changed := e.awaitLull()
		if e.ctx.Err() != nil {
			return
		}
		var again <-chan time.Time
		if e.allHavePassed() {
			last = new(e.review(last))
			if slices.ContainsFunc(last.Findings, func(f checks.Finding) bool { return f.Status == checks.Fixed }) {
				again = time.After(fixedFor)
			}
			publish(*last)
			select {
			case <-e.ctx.Done():
			case <-time.After(min(restPerFinding*time.Duration(unhealthyIn(*last)), longestRest)):
			}
		}
		select {
		case <-e.ctx.Done():
		case <-changed:
		case <-again:
		}
	}
}

func unhealthyIn(update Update) (count int) {
	for _, finding := range update.Findings {
		if !finding.Status.Healthy() {
			count++
		}
	}
	return count
}

// awaitLull returns when nothing is being worked on, or after reviewPatience. Its channel is closed when there is news.
func (e *Engine) awaitLull() (changed <-chan struct{}) {
	idle := false
	for waited := time.Duration(0); !idle && waited < reviewPatience && e.ctx.Err() == nil; waited += reviewDelay {
		select {
		case <-e.ctx.Done():
		case <-time.After(reviewDelay):
		}
		idle, changed = e.queue.state()
	}
	return changed
}

// review returns the update that follows last, which is nil for the first.
func (e *Engine) review(last *Update) Update {
	update := Update{PassTook: cmp.Or(last, &Update{}).PassTook}
	update.AfterPass = !slices.ContainsFunc(e.checks, func(c *check) bool { return c.lastPass.Load() == nil })
	if update.AfterPass {
		update.PassTook = 0
		for _, c := range e.checks {
			update.PassTook = max(update.PassTook, *c.lastPass.Swap(nil))
		}
	}
	status := e.restartStatus()
	if status.Ledger != nil && last != nil {
		status.Ledger = &ledger.Summary{Halts: status.Ledger.Halts}
	}
	all, reactions := e.store.Review(e.runFacts(status), time.Now().Add(-e.Policy.Settle-time.Minute))
	update.Result, update.Reactions = e.resultOf(all, status), reactions
	return update
}
