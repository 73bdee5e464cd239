package sidecar

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

// result is what a probe shows.
type result int

const (
	passed result = iota
	mismatched
	// ambiguous may be a mismatch, but may also be a wrong path in the probe, or a
	// container that has logged nothing yet.
	ambiguous
	// rotated is a log whose first lines may be gone, and with them the one looked for.
	rotated
	notListening
	unrunnable
)

// outcome is a probe's result. Its detail holds nothing that the probe read.
type outcome struct {
	probe  Probe
	result result
	detail string
	err    error
}

// allowedRepairs says which steps the evidence justifies. Only a certain mismatch
// justifies one that replaces the pod.
type allowedRepairs int

const (
	noRepairs allowedRepairs = iota
	harmlessRepairs
	allRepairs
)

type decision struct {
	checks.Finding
	allowed allowedRepairs
	// repeatUntil is when the kubelet must have refreshed the volume. Until then a
	// step can fail just because the sidecar reloads the old file, so it is repeated.
	repeatUntil time.Time
}

// decide makes a verdict from the probes of one running sidecar.
func (s subject) decide(finding checks.Finding, running instance, outcomes []outcome, now time.Time) decision {
	has := func(r result) bool {
		return slices.ContainsFunc(outcomes, func(o outcome) bool { return o.result == r })
	}
	var details []string
	for _, o := range outcomes {
		if o.result != passed && !slices.Contains(details, o.detail) {
			details = append(details, o.detail)
		}
	}
	finding.Evidence = prose.Clauses(details...)
	sidecar, config := "the sidecar "+s.Container, "its expected config"
	if s.content.Exists {
		config = "the current content of " + s.content.Object.String()
	}

	// The kubelet takes a while to bring a change into a mounted volume. Until
	// refreshed, old content there is not the sidecar's fault.
	var refreshed time.Time
	if len(running.mounts) > 0 && !running.pod.CreationTimestamp.After(s.content.DataTime) {
		refreshed = s.content.DataTime.Add(apps.KubeletRefresh)
	}
	volumeIs := func(r result) bool {
		return slices.ContainsFunc(outcomes, func(o outcome) bool {
			return o.result == r && o.probe.readsUnder(running.mounts)
		})
	}
	repeatUntil := refreshed
	if volumeIs(passed) {
		repeatUntil = time.Time{}
	}
	probeFailed := has(unrunnable) || has(notListening)

	switch {
	case volumeIs(mismatched) && now.Before(refreshed):
		finding = finding.With(checks.Pending, ReasonVolumeLagging, "the kubelet has not yet brought "+config+" into the pod")
		finding.Await = refreshed.Sub(now)
		return decision{Finding: finding}
	case has(notListening) && now.Sub(running.started) < startUp:
		finding = finding.With(checks.Pending, ReasonStarting, sidecar+" is not listening yet")
		finding.Await = startUp
		return decision{Finding: finding}
	case has(mismatched) || has(ambiguous):
		message := fmt.Sprintf("%s does not have %s", sidecar, config)
		d := decision{finding.With(checks.Drifted, ReasonConfigMismatch, message), allRepairs, repeatUntil}
		if !has(mismatched) || probeFailed {
			d.allowed = harmlessRepairs
		}
		if now.Before(repeatUntil) {
			d.Evidence = prose.Clauses(d.Evidence,
				"the kubelet may not have refreshed the volume yet, which a file probe would show")
		}
		return d
	case probeFailed:
		return decision{Finding: unprobed(finding, sidecar, outcomes)}
	case has(rotated):
		message := "the log cannot show whether " + sidecar + " has " + config
		return decision{finding.With(checks.Unknown, ReasonLogRotated, message), harmlessRepairs, repeatUntil}
	case s.Source != nil && !s.content.Exists:
		return decision{Finding: finding.With(checks.OK, ReasonNoConfig, sidecar+" is running, and has no config to get")}
	}
	finding.Evidence = prose.Count(len(outcomes), "probe") + " passed"
	if onlyReadMounts(outcomes, running.mounts) {
		finding = finding.With(checks.Warning, ReasonProbeReadsSource, fmt.Sprintf(
			"the probes of %s read only the mounted %s, which proves nothing: "+
				"they also pass while the process runs on old config", sidecar, s.content.Object)).
			WithHint("add an http, tls, exec or log probe that asks the process what it has loaded")
		finding.Advisory = true
		return decision{Finding: finding}
	}
	if !slices.ContainsFunc(outcomes, func(o outcome) bool { return o.probe.key() != "" || o.probe.Log != nil }) {
		return decision{Finding: finding.With(checks.OK, checks.ReasonHealthy, sidecar+" is running, and no probe fails")}
	}
	return decision{Finding: finding.With(checks.OK, checks.ReasonHealthy, sidecar+" has "+config)}
}

// readsUnder reports whether the probe names a file in one of the directories.
func (probe Probe) readsUnder(directories []string) bool {
	return slices.ContainsFunc(append([]string{probe.File}, probe.Exec...), func(name string) bool {
		return slices.ContainsFunc(directories, func(directory string) bool {
			return strings.HasPrefix(path.Clean(name), directory)
		})
	})
}

func unprobed(finding checks.Finding, sidecar string, outcomes []outcome) checks.Finding {
	for _, o := range outcomes {
		var request *checks.RequestError
		if errors.As(o.err, &request) && request.Denied() {
			return finding.Unobserved(o.err)
		}
	}
	return finding.With(checks.Unknown, ReasonProbeFailed, sidecar+" could not be probed, so nothing is repaired").
		WithHint("see that the probe suits the image: " +
			"a file probe needs cat, and every probe must answer quickly and briefly")
}
