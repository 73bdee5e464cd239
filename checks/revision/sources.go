package revision

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// sourceState is what is kept of a source once its content has been hashed and dropped.
type sourceState struct {
	err    error
	record checks.SourceRecord
	// updated is set if record differs from the one in the ledger.
	updated bool
	// storedSerial is the highest serial in the ledger's record. Marks above it are from this run.
	storedSerial int

	exists          bool
	resourceVersion string
	writeTime       time.Time
	// The source's own annotations can exclude it, or select it.
	ignored, reloaderIgnored, reloaderMatched bool
}

func (o *observer) readSources(ctx context.Context, n *namespace) map[checks.Object]*sourceState {
	used := keysBySource{}
	for _, w := range n.tracked {
		for _, u := range w.uses {
			used.add(u)
		}
	}
	objects := slices.Collect(maps.Keys(used))
	sources := make(map[checks.Object]*sourceState, len(objects))
	records := o.records[n.name]
	for i, v := range inSlots(o.slots, objects, func(object checks.Object) *sourceState {
		content, err := source.Read(ctx, o.env.Cluster, object)
		if err != nil {
			return &sourceState{err: err}
		}
		var referenced sets.Set[string]
		if n.complete {
			referenced = n.referenced[object]
		}
		v := &sourceState{
			storedSerial: lastSerial(records[object]), exists: content.Exists, resourceVersion: content.ResourceVersion, writeTime: content.WriteTime,
			ignored:         checks.Ignored(content.Annotations),
			reloaderIgnored: content.Annotations[reloaderIgnore] == "true", reloaderMatched: content.Annotations[reloaderMatch] == "true",
		}
		v.record, v.updated = remember(records[object], content, used[object], referenced, time.Now())
		return v
	}) {
		sources[objects[i]] = v
	}
	return sources
}
