package findings

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// versions holds those of each source that a run has seen.
type versions map[gate.SourceKey]*seenVersions

type seenVersions struct {
	inOrder []string
	// generation is that of the last round to see the source, and changed when the last version was first seen.
	generation int
	changed    time.Time
}

// maxVersions bounds the versions that are remembered of a source that never rests.
const maxVersions = 16

// note reports whether a version replaces another. One that comes back does not count, or two
// findings that disagree would have each other observed for ever.
func (all versions) note(check string, input checks.Input, r *round) (isNews bool) {
	key := gate.SourceKey{Check: check, Source: input.Source}
	seen := all[key]
	switch {
	case seen == nil:
		all[key] = &seenVersions{[]string{input.Version}, r.generation, r.began}
		return false
	case r.generation >= seen.generation && seen.inOrder[len(seen.inOrder)-1] != input.Version:
		isNews = !slices.Contains(seen.inOrder, input.Version)
		seen.inOrder = append(slices.Clip(seen.inOrder[max(len(seen.inOrder)-maxVersions, 0):]), input.Version)
		seen.changed = r.began
	}
	seen.generation = max(seen.generation, r.generation)
	return isNews
}

// forget keeps only the last version of each source that has not changed since a time, and none of a source that
// no finding names. Over months, any source has had as many versions as one that is flapping.
func (all versions) forget(quietSince time.Time, x index) {
	for key, seen := range all {
		switch {
		case !seen.changed.Before(quietSince):
		case x[key.Source] == nil:
			delete(all, key)
		default:
			seen.inOrder = seen.inOrder[len(seen.inOrder)-1:]
		}
	}
}
