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

// view is what is kept of a source once its content has been hashed and dropped.
type view struct {
	err    error
	record checks.SourceRecord
	// updated is set if record differs from the stored one, whose newest mark
	// had the serial stored.
	updated bool
	stored  int

	exists          bool
	resourceVersion string
	writeTime       time.Time
	// The source's own annotations can exclude it, or select it.
	ignored, reloaderIgnored, reloaderMatched bool
}

func (o *observer) readSources(ctx context.Context, n *namespace) map[checks.Object]*view {
	used := keysBySource{}
	for _, m := range n.members {
		for _, u := range m.uses {
			used.add(u)
		}
	}
	objects := slices.Collect(maps.Keys(used))
	views := make(map[checks.Object]*view, len(objects))
	records := o.records[n.name]
	for i, v := range inSlots(o.slots, objects, func(object checks.Object) *view {
		content, err := source.Read(ctx, o.env.Cluster, object)
		if err != nil {
			return &view{err: err}
		}
		var referenced sets.Set[string]
		if n.complete {
			referenced = n.referenced[object]
		}
		v := &view{
			stored: lastSerial(records[object]), exists: content.Exists, resourceVersion: content.ResourceVersion, writeTime: content.WriteTime,
			ignored:         checks.Ignored(content.Annotations),
			reloaderIgnored: content.Annotations[reloaderIgnore] == "true", reloaderMatched: content.Annotations[reloaderMatch] == "true",
		}
		v.record, v.updated = remember(records[object], content, used[object], referenced, time.Now())
		return v
	}) {
		views[objects[i]] = v
	}
	return views
}
