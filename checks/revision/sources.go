package revision

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/csi"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// sourceState is what is kept of a source once its content has been hashed and dropped.
type sourceState struct {
	err    error
	record sourceRecord
	// updated is set if record differs from the one in the ledger.
	updated bool
	// storedSerial is the highest serial in the ledger's record. Marks above it are from this run.
	storedSerial int
	// highestVersion is the highest resourceVersion in record.
	highestVersion string

	exists              bool
	resourceVersion     string
	dataTime, writeTime time.Time
	dataWriter          string
	// lacks holds the keys that workloads use, and the source does not have.
	lacks sets.Set[string]
	// content is a digest with no salt, to compare the source with its copies. It stays in memory.
	content []byte
	// The source's own annotations can exclude it, or select it.
	ignored, reloaderIgnored, reloaderMatched bool
	// malformed is set if its annotation that would exclude it cannot be read.
	malformed error

	// protection is nil unless it asks for a fallback, or has had one.
	protection       *protection
	isNewlyProtected bool
	// synced is set for a Secret that the CSI driver writes.
	synced bool
	// rotated is set for a SecretProviderClass. It holds, by pod, when the driver last changed the mounted files.
	rotated map[string]time.Time
	// unavailable is set, beside ignored, for one whose CRD or role is missing.
	unavailable error
}

func newSourceState(
	stored sourceRecord, content source.Source, used, referenced sets.Set[string], now time.Time,
) *sourceState {
	v := &sourceState{
		storedSerial: lastSerial(stored), exists: content.Exists, resourceVersion: content.ResourceVersion,
		dataTime: writtenAt(content, now), writeTime: content.WriteTime, dataWriter: content.DataWriter,
		lacks: used.Difference(sets.KeySet(content.Data)), content: digest(nil, content, apps.WholeSource),
		reloaderIgnored: content.Annotations[reloaderIgnore] == "true",
		synced:          content.Labels[csi.SyncedLabel] == "true",
		reloaderMatched: content.Annotations[reloaderMatch] == "true",
	}
	ignore, err := checks.AnswerOf(content.Annotations, checks.IgnoreAnnotation)
	v.ignored, v.malformed = ignore == checks.Yes, err
	v.record, v.updated = remember(stored, content, used, referenced, now)
	v.highestVersion = highestVersion(v.record)
	return v
}

// usedKeys returns the keys that the templates and annotations of a namespace's tracked workloads name.
func (n *namespace) usedKeys() keysBySource {
	used := keysBySource{}
	for _, w := range n.tracked {
		for _, u := range slices.Concat(w.uses, w.withProbed(w.reloaded)) {
			used.add(u)
		}
	}
	return used
}

func (o *observer) readSources(ctx context.Context, n *namespace, used keysBySource) map[checks.Object]*sourceState {
	room := int64(maxRecordBytes)
	for _, record := range o.records[n.name] {
		room -= int64(len(record))
	}
	objects := slices.SortedFunc(maps.Keys(used), checks.Object.Compare)
	sources := make(map[checks.Object]*sourceState, len(objects))
	for i, v := range inSlots(o.slots, n.name, objects, func(object checks.Object) *sourceState {
		v := o.readSource(ctx, n, object, used[object])
		if v.updated {
			// An error of the encoding is reported when the record is stored.
			encoded, _ := json.Marshal(v.record)
			growth := int64(len(encoded) - len(o.records[n.name][object]))
			if growth > 0 && n.recordGrowth.Add(growth) > room {
				n.recordGrowth.Add(-growth)
				return &sourceState{err: errLedgerShare}
			}
		}
		return v
	}) {
		sources[objects[i]] = v
	}
	return sources
}

func (o *observer) readSource(
	ctx context.Context, n *namespace, object checks.Object, used sets.Set[string],
) *sourceState {
	stored, err := decodeRecord(o.records[object.Namespace][object])
	if err != nil {
		return &sourceState{err: err}
	}
	var referenced sets.Set[string]
	if n.complete && !o.mayHaveUnseenUsers(stored) {
		referenced = n.referenced[object]
	}
	var v *sourceState
	if object.Kind == checks.ProviderClass {
		v = o.readClass(ctx, n, object, stored)
	} else if content, err := source.Read(ctx, o.env.Cluster, object); err != nil {
		return &sourceState{err: err}
	} else {
		v = newSourceState(stored, content, used, referenced, time.Now())
		o.readProtection(ctx, n, v, content)
	}
	// Only an observation of all workloads shows that no owner uses it any more.
	ofOwner := n.ofOwners.Has(object) || stored.OfOwner && referenced == nil
	if v.record.Salt != nil && v.record.OfOwner != ofOwner {
		v.record.OfOwner, v.updated = ofOwner, true
	}
	return v
}
