package ledger

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// Change is a batch of updates.
type Change struct {
	// Sources holds nil for a record that is to be forgotten.
	Sources   checks.Records
	Histories map[checks.Object]History
}

// Commit stores a change, unless it is empty. Each shard is written only if it is as it was read. After an
// error, Sources and Histories are as before, and the ledger must be refreshed before the next commit.
func (l *Ledger) Commit(ctx context.Context, change Change, now time.Time) error {
	if len(change.Sources)+len(change.Histories) == 0 {
		return nil
	}
	records, err := l.encode(change, now)
	if err != nil {
		return err
	}
	// The records of a namespace change together, so they should share their shards.
	slices.SortFunc(records, func(a, b record) int { return a.subject.Compare(b.subject) })
	for _, r := range records {
		l.shards.put(r)
	}
	for _, index := range l.shards.changed() {
		if err := l.write(ctx, index); err != nil {
			l.inSync = false
			return Explain(err, l.namespace)
		}
	}
	for _, r := range records {
		l.index(r)
	}
	return nil
}

// prunePeriod is how often a commit looks through the histories that it does not change.
const prunePeriod = time.Minute

// encode returns the records that a change replaces. Old attempts go with a write that is due anyway,
// and never cause one.
func (l *Ledger) encode(change Change, now time.Time) (records []record, err error) {
	for source, encoded := range change.Sources {
		if encoded != nil {
			err = errors.Join(err, CheckSource(source, encoded))
		}
		records = append(records, record{subject: source, encoded: encoded})
	}
	histories := map[checks.Object]History{}
	if now.Sub(l.prunedAt) >= prunePeriod {
		histories, l.prunedAt = maps.Clone(l.Histories), now
	}
	maps.Copy(histories, change.Histories)
	for workload, history := range histories {
		_, changed := change.Histories[workload]
		switch pruned := history.pruned(now); {
		case len(pruned.Attempts) == 0:
			records = append(records, record{subject: workload})
		case changed || len(pruned.Attempts) < len(history.Attempts):
			r, invalid := historyRecord(pruned)
			records = append(records, r)
			err = errors.Join(err, invalid)
		}
	}
	return records, err
}

// Holds reports whether the ledger has the very record that a change has about a source or a workload.
func (l *Ledger) Holds(change Change, subject checks.Object, now time.Time) bool {
	if encoded, found := change.Sources[subject]; found {
		return bytes.Equal(encoded, l.Sources[subject])
	}
	history, found := change.Histories[subject]
	ours, err := json.Marshal(history.pruned(now))
	stored, storedErr := json.Marshal(l.Histories[subject])
	return found && cmp.Or(err, storedErr) == nil && bytes.Equal(ours, stored)
}

func (l *Ledger) write(ctx context.Context, index int) error {
	s, writer := l.shards[index], l.client.Writer(false)
	data, err := encodeShard(s.records)
	if err != nil {
		return err
	}
	secret := &corev1.Secret{}
	if s.resourceVersion == "" {
		secret.ObjectMeta = metav1.ObjectMeta{
			Namespace: l.namespace, Name: shardName(index), Labels: map[string]string{Label: "true"},
		}
		secret.Data = data
		err = writer.Create(ctx, checks.Secret, secret)
	} else {
		at := kube.Version{Object: l.object(index), ResourceVersion: s.resourceVersion}
		err = kube.Set(ctx, writer, at, secret, kube.Field[map[string][]byte]{Path: "/data", Value: data})
	}
	s.resourceVersion, s.dirty = secret.ResourceVersion, false
	// The first shard stays, to show that the ledger is not new.
	if err != nil || index == 0 || len(s.records) > 0 {
		return err
	}
	return l.deleteEmpty(ctx, index)
}

// deleteEmpty follows the write that has emptied a shard, so that no finalizer can keep old records alive.
func (l *Ledger) deleteEmpty(ctx context.Context, index int) error {
	err := l.client.Writer(false).Delete(ctx, l.object(index), l.shards[index].resourceVersion)
	if err == nil {
		delete(l.shards, index)
	}
	if kube.Refused(err) {
		// The roles of an earlier release do not allow it. The shard then stays until it is needed.
		return nil
	}
	return err
}
