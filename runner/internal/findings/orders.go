package findings

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/rs/zerolog"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// An Order is one write, made for all the findings that ask for it. Their subjects are not observed
// or acted on until it has ended.
type Order struct {
	// Repairs holds that of each finding.
	Repairs []checks.Repair

	store *Store
	// target is what it changes.
	target   checks.Object
	asking   []*repair.Progress
	subjects []*subject
}

func (o *Order) add(s *subject, p *repair.Progress) {
	next, _ := p.Next()
	o.asking, o.Repairs = append(o.asking, p), append(o.Repairs, next)
	o.include(s)
}

func (o *Order) include(s *subject) {
	if !slices.Contains(o.subjects, s) {
		o.subjects = append(o.subjects, s)
	}
}

// mergeKey is what harmless repairs must share to be one write.
type mergeKey struct {
	target          checks.Object
	name, container string
}

func mergeKeyOf(r checks.Repair) mergeKey {
	switch action := r.Action.(type) {
	case checks.Patch:
		return mergeKey{target: action.Object}
	case checks.Issue:
		return mergeKey{target: action.Secret}
	case checks.Promote:
		return mergeKey{target: action.Secret}
	case checks.Touch:
		return mergeKey{target: action.Object}
	case checks.Put:
		return mergeKey{target: action.Object}
	case checks.Delete:
		return mergeKey{target: action.Object}
	case checks.Call:
		return mergeKey{target: action.Pod, name: r.Name}
	case checks.Exec:
		return mergeKey{target: action.Pod, name: r.Name, container: action.Container}
	}
	return mergeKey{name: r.Name}
}

// harmless returns the findings of a subject whose next repair restarts nothing, and is in one of phases.
func (st *Store) harmless(s *subject, phases ...repair.Phase) (found []*repair.Progress) {
	for _, p := range s.findings {
		next, phase := p.Next()
		if slices.Contains(phases, phase) && repair.StageOf(next) != repair.Restarts && attends(st.Only, st.index, p) {
			found = append(found, p)
		}
	}
	return found
}

// FirstRepairs returns the harmless repairs for a dry run, which does not wait for a repair's After.
func (st *Store) FirstRepairs() []*Order {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.orders(st.active.UnsortedList(), repair.Due, repair.Retrying)
}

func (st *Store) orders(subjects []*subject, phases ...repair.Phase) []*Order {
	merged := map[mergeKey]*Order{}
	for _, s := range subjects {
		for _, p := range st.harmless(s, phases...) {
			next, _ := p.Next()
			key := mergeKeyOf(next)
			// Two workloads with one source cost one touch, although their findings do not arrive together.
			if _, touches := next.Action.(checks.Touch); touches && p.Share(next, st.touched[key.target]) {
				st.recheck(s)
				continue
			}
			if merged[key] == nil {
				merged[key] = &Order{store: st, target: key.target}
			}
			merged[key].add(s, p)
		}
	}
	return slices.Collect(maps.Values(merged))
}

// RightOfWay is the longest that a write is held back for the repair of a webhook, which could refuse it.
const RightOfWay = 500 * time.Millisecond

// givesWay reports whether an order must wait for one of an earlier stage, and then asks for its key again.
func (st *Store) givesWay(o *Order, trustUnknown bool) bool {
	const askAgainIn = 5 * time.Millisecond
	stage, first := repair.StageOf(o.Repairs[0]), o.subjects[0]
	if stage == repair.Webhooks || time.Since(first.posted) >= RightOfWay || !trustUnknown && !st.anyRepairBefore(stage) {
		return false
	}
	for _, s := range o.subjects {
		st.enqueue(s.key, s.object, askAgainIn)
	}
	return true
}

// RepairingTrust reports whether a repair of trust is due, or in flight.
func (st *Store) RepairingTrust() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.Repairs && st.anyRepairBefore(repair.Nudges)
}

func (st *Store) anyRepairBefore(stage repair.Stage) bool {
	for s := range st.active {
		for _, p := range st.harmless(s, repair.Due) {
			if next, _ := p.Next(); repair.StageOf(next) < stage && !s.isOutdated() {
				return true
			}
		}
	}
	return false
}

func (o *Order) begin() {
	for _, s := range o.subjects {
		s.writes, s.state = s.writes+1, overtaken
		o.store.schedule(s)
	}
}

// End records the answer to the write. Its findings, and all that rest on what it wrote, are observed again.
func (o *Order) End(err error) { o.end(err, overtaken) }

// Abandon records that a restart has begun, and spares the observation that would follow.
func (o *Order) Abandon() { o.end(nil, abandoned) }

func (o *Order) end(err error, then state) {
	st, now := o.store, time.Now()
	st.mu.Lock()
	defer st.mu.Unlock()
	// A PodDisruptionBudget that refuses an eviction works as it should, so that is no failed try.
	blocked := apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause)
	for i, p := range o.asking {
		logWrite(st.Log, p.Finding, o.Repairs[i], err)
		if !blocked {
			p.Record(o.Repairs[i], err, now)
		}
		if _, touches := o.Repairs[i].Action.(checks.Touch); touches && err == nil {
			st.touched[o.target] = now
		}
	}
	st.wrote, st.rounds.latest = now, nil
	for _, s := range o.subjects {
		s.writes, s.floor, s.state = s.writes-1, st.rounds.generation, then
		s.evictionBlocked = s.evictionBlocked || blocked
		if err == nil && !s.event.IsZero() && s.hasRepairs() {
			st.reactions, s.event = append(st.reactions, Reaction{s.check, now.Sub(s.event)}), time.Time{}
		}
		st.schedule(s)
	}
	if then != abandoned {
		st.changed(o.target, math.MaxInt)
	}
}

func logWrite(log zerolog.Logger, finding checks.Finding, r checks.Repair, err error) {
	event, message := log.Info(), r.Name
	switch {
	case apierrors.IsConflict(err):
		// Any status update can cause one. If they never end, the finding says so.
		message += ": the object has changed since it was read"
	case err != nil:
		event = log.Warn().Err(err)
	}
	event.Str("check", finding.Check).Stringer("object", finding.Object).Str("reason", string(finding.Reason)).Msg(message)
}

// DryRun records what each repair would change, and what the server said to the write.
func (o *Order) DryRun(diff func(checks.Repair) []string, err error) {
	o.store.mu.Lock()
	defer o.store.mu.Unlock()
	for i, p := range o.asking {
		p.DryRun(diff(o.Repairs[i]), err)
	}
}
