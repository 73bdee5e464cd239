package repair

import (
	"cmp"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// Workload is what the findings say about one workload.
type Workload struct {
	gate.RestartFindings
	// Oldest is the oldest observation behind those findings, so that no pod is
	// judged that a check has yet to see.
	Oldest *Observation
	// Busy is set while any of them is being written for or observed.
	Busy bool
	// Checks names those that have such findings.
	Checks []string
}

// workload returns the workload whose restart bears on a finding, or else its object.
func (f *trackedFinding) workload() checks.Object {
	if restart, found := f.restart(); found {
		return restart.Workload.Object
	}
	if f.repairState != nil && f.restarted.Name != "" {
		return f.restarted
	}
	return f.finding.Object
}

// restart returns the first among a finding's repairs, whether or not it is due.
func (f *trackedFinding) restart() (restart checks.Restart, found bool) {
	for _, repair := range f.finding.Repairs {
		if restart, found = repair.Action.(checks.Restart); found {
			break
		}
	}
	return restart, found
}

// dueRestart returns the restart that a finding has come to, if it has.
func (f *trackedFinding) dueRestart(limits Limits, observed time.Time) (checks.Repair, checks.Restart, bool) {
	repair, at := f.nextRepair(limits, observed)
	restart, found := repair.Action.(checks.Restart)
	return repair, restart, found && at == due
}

// member is a finding with its subject.
type member struct {
	*subject
	*trackedFinding
}

// byWorkload returns the findings of each wanted workload, sorted so that merges do not depend on chance.
func (t *Tracker) byWorkload(wanted func(checks.Object) bool) map[checks.Object][]member {
	all := map[checks.Object][]member{}
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if workload := f.workload(); wanted(workload) {
				all[workload] = append(all[workload], member{s, f})
			}
		}
	}
	for _, members := range all {
		slices.SortFunc(members, func(a, b member) int { return CompareSubjects(a.finding, b.finding) })
	}
	return all
}

// CompareSubjects orders findings by what they are about.
func CompareSubjects(a, b checks.Finding) int {
	return cmp.Or(cmp.Compare(a.Check, b.Check), a.Object.Compare(b.Object), cmp.Compare(a.Part, b.Part), cmp.Compare(a.Entry, b.Entry))
}

// Workloads merges the findings of all checks by workload.
func (t *Tracker) Workloads(now time.Time) map[checks.Object]Workload {
	t.markChanges(now)
	kinds := checks.WorkloadKinds()
	byWorkload := t.byWorkload(func(object checks.Object) bool { return object.Name != "" && slices.Contains(kinds, object.Kind) })
	all := make(map[checks.Object]Workload, len(byWorkload))
	for object, members := range byWorkload {
		w := Workload{Oldest: members[0].observed}
		for _, m := range members {
			w.Busy, w.Checks = w.Busy || m.look != current, append(w.Checks, m.finding.Check)
			if m.observed.Serial < w.Oldest.Serial {
				w.Oldest = m.observed
			}
			t.addToRestartFindings(&w.RestartFindings, object, m)
		}
		all[object] = w
	}
	return all
}

func (t *Tracker) addToRestartFindings(merged *gate.RestartFindings, workload checks.Object, m member) {
	aboutWorkload := m.finding.Object == workload
	if aboutWorkload {
		merged.Unstartable = cmp.Or(merged.Unstartable, m.finding.Unstartable)
		merged.UnwellWith = append(merged.UnwellWith, m.finding.UnwellWith...)
		if m.heldByRefusal() {
			merged.Unstartable = cmp.Or(merged.Unstartable, ReasonConfigRefused)
		}
		for _, source := range m.finding.Behind {
			merged.Behind = append(merged.Behind, gate.SourceKey{Check: m.finding.Check, Source: source})
		}
		if m.finding.Status == checks.Unknown {
			merged.Behind = append(merged.Behind, gate.SourceKey{Check: m.finding.Check})
		}
	}
	if m.finding.Status.Healthy() && len(m.finding.Repairs) == 0 {
		return
	}
	repair, at := m.nextRepair(t.limits, m.observed.Began)
	restart, isRestart := repair.Action.(checks.Restart)
	merged.Reloading = merged.Reloading || aboutWorkload && at != exhausted && mayBeRefused(repair) && !m.insists()
	unhealthy := gate.UnhealthyFinding{Check: m.finding.Check, Restart: isRestart && at == due}
	if aboutWorkload {
		unhealthy.Pod = m.finding.Part
	}
	merged.Unhealthy, merged.RetryPending = append(merged.Unhealthy, unhealthy), merged.RetryPending || isRestart && at == retrying
	if unhealthy.Restart && (restart.Evict == nil || !t.blockedByPDB.Has(workload)) {
		merged.Request = new(cmp.Or(merged.Request, &gate.Request{}).Merge(m.finding, restart))
	}
}

// TrustSettling reports whether a patch is about to be made, or has yet to stand
// for long enough. One that hangs or keeps failing holds nothing up.
func (t *Tracker) TrustSettling(now time.Time) bool {
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if f.repairState != nil && !f.confirmed && now.Sub(f.confirmAt) < patchHold {
				return true
			}
			if _, patches := firstAction[checks.Patch](f.finding); patches && t.attendsTo(f) && f.repairState == nil && now.Sub(s.posted) < patchHold {
				return true
			}
		}
	}
	return false
}

// RestartOrders returns an order for each start, with the findings that asked for it.
func (t *Tracker) RestartOrders(starts []gate.Start) []*Order {
	starting := sets.New[checks.Object]()
	for _, start := range starts {
		starting.Insert(start.Workload.Object)
	}
	byWorkload, orders := t.byWorkload(starting.Has), make([]*Order, len(starts))
	for i, start := range starts {
		o := &Order{Stage: Restarts, key: orderKey{object: start.Workload.Object}}
		for _, m := range byWorkload[start.Workload.Object] {
			repair, restart, asked := m.dueRestart(t.limits, m.observed.Began)
			if asked && (start.Evict == nil || start.Attempt.ByAge != nil || restart.Evict != nil && restart.Evict.Name == start.Evict.Name) {
				o.add(m.subject, m.trackedFinding, repair)
			} else if !slices.Contains(o.subjects, m.subject) {
				o.subjects = append(o.subjects, m.subject)
			}
		}
		orders[i] = o
	}
	return orders
}

// EndRestart records how a restart's write ended.
func (t *Tracker) EndRestart(o *Order, err error, now time.Time) {
	t.release(o)
	if apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause) {
		t.blockedByPDB.Insert(o.key.object)
		return
	}
	for i, f := range o.tracked {
		if f.record(o.Repairs[i], err, now); kube.MayHaveLanded(err) {
			f.restarted, f.restartDone = o.key.object, false
		}
	}
}

// Abandon spares the look that would follow an order's write.
func (o *Order) Abandon() {
	for _, s := range o.subjects {
		s.look = abandoned
	}
}

// RestartsDone notes the workloads whose restart has ended well.
func (t *Tracker) RestartsDone(workloads []checks.Object) {
	if len(workloads) == 0 {
		return
	}
	byWorkload := t.byWorkload(sets.New(workloads...).Has)
	for _, workload := range workloads {
		for _, m := range byWorkload[workload] {
			if m.repairState != nil && m.restarted == workload {
				m.restartDone = true
			}
		}
	}
}
