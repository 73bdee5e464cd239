package apps

import "time"

// LastReplacement returns when a new pod was last created or first started, or an
// old one was deleted. It is zero if none was.
func (r Rollout) LastReplacement(now time.Time) time.Time {
	latest := latestDate{now: now}
	for _, pod := range r.Current {
		latest.add(pod.Created)
		for _, container := range pod.Containers {
			if !container.Restarted {
				latest.addByNode(container.Started)
			}
		}
	}
	for _, pod := range r.Old {
		latest.add(pod.Deleted)
	}
	return latest.at
}

// LastProgress is LastReplacement, or when a new pod last turned ready if that
// is later. Kubernetes counts a rollout's own deadline from the same events.
func (r Rollout) LastProgress(now time.Time) time.Time {
	latest := latestDate{at: r.LastReplacement(now), now: now}
	for _, pod := range r.Current {
		if pod.Ready {
			latest.addByNode(pod.Since)
		}
	}
	return latest.at
}

// latestDate keeps the latest of some dates. One in the future counts as now.
type latestDate struct{ at, now time.Time }

func (l *latestDate) add(date time.Time) {
	if date.After(l.now) {
		date = l.now
	}
	if date.After(l.at) {
		l.at = date
	}
}

// addByNode adds a date that a node's clock gave, and ignores one in the future. If that counted as
// now, a rollout on a node whose clock is ahead would never seem to stand still.
func (l *latestDate) addByNode(date time.Time) {
	if !date.After(l.now) {
		l.add(date)
	}
}
