package ledger

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

func storeRecord(r record) storedRecord {
	return storedRecord{Source: convertPointer(r.Source, storeSource), History: convertPointer(r.History, storeHistory)}
}

func (s storedRecord) load() record {
	return record{Source: convertPointer(s.Source, storedSource.load), History: convertPointer(s.History, storedHistory.load)}
}

func storeObject(o checks.Object) storedObject {
	return storedObject{Kind: string(o.Kind), Namespace: o.Namespace, Name: o.Name}
}

func (s storedObject) load() checks.Object {
	return checks.Object{Kind: checks.Kind(s.Kind), Namespace: s.Namespace, Name: s.Name}
}

func storeSource(r checks.SourceRecord) storedSource {
	return storedSource{
		Source: storeObject(r.Source), Salt: r.Salt, Latest: storeMark(r.Latest), DataTime: r.DataTime, Keys: convertMap(r.Keys, storeKey),
		Version: r.Version, Wide: r.Wide, Immutable: r.Immutable, Remade: (*storedRemade)(r.Remade), Snapshot: storedSnapshot(r.Snapshot),
		Revisions: convertSlice(r.Revisions, func(r checks.SourceRevision) storedRevision { return storedRevision(r) }),
	}
}

func (s storedSource) load() checks.SourceRecord {
	return checks.SourceRecord{
		Source: s.Source.load(), Salt: s.Salt, Latest: s.Latest.load(), DataTime: s.DataTime, Keys: convertMap(s.Keys, storedKey.load),
		Version: s.Version, Wide: s.Wide, Immutable: s.Immutable, Remade: (*checks.Remade)(s.Remade), Snapshot: checks.Snapshot(s.Snapshot),
		Revisions: convertSlice(s.Revisions, func(s storedRevision) checks.SourceRevision { return checks.SourceRevision(s) }),
	}
}

func storeKey(k checks.KeyRecord) storedKey {
	return storedKey{Digest: k.Digest, Value: storeMark(k.Value), Absent: k.Absent, Presence: storeMark(k.Presence), Past: convertSlice(k.Past, storePast)}
}

func (s storedKey) load() checks.KeyRecord {
	return checks.KeyRecord{Digest: s.Digest, Value: s.Value.load(), Absent: s.Absent, Presence: s.Presence.load(), Past: convertSlice(s.Past, storedPast.load)}
}

func storePast(p checks.PastValue) storedPast {
	return storedPast{Digest: p.Digest, Since: storeMark(p.Since), Until: p.Until}
}

func (s storedPast) load() checks.PastValue {
	return checks.PastValue{Digest: s.Digest, Since: s.Since.load(), Until: s.Until}
}

func storeMark(m checks.Mark) storedMark {
	return storedMark{Serial: m.Serial, Version: m.Version, At: m.At, Witnessed: m.Witnessed, Seen: m.Seen, Previous: m.Previous}
}

func (s storedMark) load() checks.Mark {
	return checks.Mark{Serial: s.Serial, Version: s.Version, At: s.At, Witnessed: s.Witnessed, Seen: s.Seen, Previous: s.Previous}
}

func storeHistory(h History) storedHistory {
	return storedHistory{Workload: storeObject(h.Workload), Attempts: convertSlice(h.Attempts, storeAttempt)}
}

func (s storedHistory) load() History {
	return History{Workload: s.Workload.load(), Attempts: convertSlice(s.Attempts, storedAttempt.load)}
}

func storeAttempt(a Attempt) storedAttempt {
	return storedAttempt{
		At: a.At, State: string(a.State), UID: string(a.UID), Summary: a.Summary, Causes: convertSlice(a.Causes, storeCause),
		Labels: a.Labels, Eviction: convertPointer(a.Eviction, storeEviction), Pods: a.Pods, Canary: a.Canary,
		WasCrashing: a.WasCrashing, Recheck: a.Recheck, Failure: convertPointer(a.Failure, storeFailure),
		Readers: a.Readers, Progress: storedProgress(a.Progress), Standstill: (*storedStandstill)(a.Standstill),
		Steady: storedSteady(a.Steady), Ended: a.Ended, Breaker: string(a.Breaker), ByAge: convertPointer(a.ByAge, storeByAge), Resume: a.Resume,
		CappedUntil: a.CappedUntil,
	}
}

func (s storedAttempt) load() Attempt {
	return Attempt{
		At: s.At, State: State(s.State), UID: types.UID(s.UID), Summary: s.Summary, Causes: convertSlice(s.Causes, storedCause.load),
		Labels: s.Labels, Eviction: convertPointer(s.Eviction, storedEviction.load), Pods: s.Pods, Canary: s.Canary,
		WasCrashing: s.WasCrashing, Recheck: s.Recheck, Failure: convertPointer(s.Failure, storedFailure.load),
		Readers: s.Readers, Progress: Progress(s.Progress), Standstill: (*Standstill)(s.Standstill),
		Steady: Steady(s.Steady), Ended: s.Ended, Breaker: BreakerRole(s.Breaker), ByAge: convertPointer(s.ByAge, storedByAge.load), Resume: s.Resume,
		CappedUntil: s.CappedUntil,
	}
}

func storeByAge(b ByAge) storedByAge {
	return storedByAge{Method: string(b.Method), Cutoff: b.Cutoff, Template: b.Template}
}

func (s storedByAge) load() ByAge {
	return ByAge{Method: checks.RestartMethod(s.Method), Cutoff: s.Cutoff, Template: s.Template}
}

func storeCause(c Cause) storedCause {
	return storedCause{Check: c.Check, Source: storeObject(c.Source), Version: c.Version, Changed: c.Changed, Seen: c.Seen, Fingerprint: c.Fingerprint}
}

func (s storedCause) load() Cause {
	return Cause{Check: s.Check, Input: checks.Input{Source: s.Source.load(), Version: s.Version, Changed: s.Changed, Seen: s.Seen}, Fingerprint: s.Fingerprint}
}

func storeEviction(e Eviction) storedEviction {
	return storedEviction{Pod: e.Pod, UID: string(e.UID), Youngest: e.Youngest}
}

func (s storedEviction) load() Eviction {
	return Eviction{Pod: s.Pod, UID: types.UID(s.UID), Youngest: s.Youngest}
}

func storeFailure(f Failure) storedFailure {
	return storedFailure{At: f.At, Reason: string(f.Reason), Message: f.Message}
}

func (s storedFailure) load() Failure {
	return Failure{At: s.At, Reason: checks.Reason(s.Reason), Message: s.Message}
}

// The three functions below keep nil apart from empty, since JSON stores the two differently.

func convertPointer[From, To any](from *From, convert func(From) To) *To {
	if from == nil {
		return nil
	}
	return new(convert(*from))
}

func convertSlice[From, To any](from []From, convert func(From) To) []To {
	if from == nil {
		return nil
	}
	to := make([]To, len(from))
	for i, item := range from {
		to[i] = convert(item)
	}
	return to
}

func convertMap[From, To any](from map[string]From, convert func(From) To) map[string]To {
	if from == nil {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, value := range from {
		to[key] = convert(value)
	}
	return to
}
