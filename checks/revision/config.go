package revision

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks/fallback"
)

// Options configures the check.
type Options struct {
	// Selector opts in workloads by label, beside those that are annotated.
	Selector Selector
	Track    Track
	// Reloader and Wave honour those tools' annotations.
	Reloader, Wave bool
	// ReloaderAutoAll opts in every workload, but for Reloader's opt-outs. It implies Reloader.
	ReloaderAutoAll bool
	// RollSuspects also rolls pods that started before the last write to a source
	// that driftmend had not read before.
	RollSuspects bool
	// CountUntracked also says how many workloads that have not opted in run pods that are older than a source.
	CountUntracked bool
	// Deadline is how long to wait for a missing source, or for a rollout that someone else began.
	Deadline time.Duration
	// Fallback says whether sources get a copy of their last good content.
	Fallback fallback.Options
	// InPlace, unless nil, names the sources that containers are made to reload, so that no roll is needed.
	InPlace InPlaceReloads
}

// Track says what counts as a change of a source.
type Track string

// The ways to track a source.
const (
	// TrackContent rolls when a value in use changes. It is the default.
	TrackContent Track = "content"
	// TrackResourceVersion rolls at first sight, and on any write to a source.
	TrackResourceVersion Track = "resourceVersion"
)

// UnmarshalText accepts the two ways.
func (t *Track) UnmarshalText(text []byte) error {
	if track := Track(text); track != TrackContent && track != TrackResourceVersion {
		return fmt.Errorf("%q is neither %s nor %s", text, TrackContent, TrackResourceVersion)
	}
	*t = Track(text)
	return nil
}

// Selector is a label selector. Unlike Kubernetes' own, an empty one selects
// nothing, so that a blank value cannot opt in a whole cluster.
type Selector struct{ parsed labels.Selector }

// UnmarshalText parses the selector as kubectl's --selector does.
func (s *Selector) UnmarshalText(text []byte) (err error) {
	if s.parsed, err = labels.Parse(string(text)); err != nil {
		return fmt.Errorf("%q is not a label selector: %w", text, err)
	}
	return nil
}

// String returns "" for one that selects nothing.
func (s Selector) String() string {
	if s.parsed == nil {
		return ""
	}
	return s.parsed.String()
}

func (s Selector) matches(set labels.Set) bool {
	return s.parsed != nil && !s.parsed.Empty() && s.parsed.Matches(set)
}
