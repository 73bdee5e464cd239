package checks

import (
	"context"
	"time"
)

// An Explainer is a Check that can say more about one workload than its findings do.
type Explainer interface {
	Check
	// Explain says what it can, also if env.Memory fails.
	Explain(ctx context.Context, env Env, workload Object) (Tracking, error)
}

// Tracking is what one check follows of one workload. Like a finding, it holds no value of a source.
type Tracking struct {
	// Check is filled in by the runner.
	Check   string `json:"check"`
	Tracked bool   `json:"tracked"`
	// WhyMaybe is set if another config could track it. It replaces Why when the real config is not known.
	WhyMaybe string `json:"-"`
	// Why is a clause about the workload, such as "it has not opted in".
	Why     string          `json:"why"`
	Sources []TrackedSource `json:"sources,omitempty"`
	Pods    []TrackedPod    `json:"pods,omitempty"`
}

// TrackedSource is a Secret or ConfigMap that a workload uses.
type TrackedSource struct {
	Source Object `json:"source"`
	// Ignored is set if its changes do not count, and Note then says why.
	Ignored bool `json:"ignored,omitempty"`
	// Keys is empty if every key counts.
	Keys []string `json:"keys,omitempty"`
	// Changed is when one of them last changed, if driftmend saw that.
	Changed time.Time `json:"changed,omitzero"`
	// Writer is the field manager that last wrote any of its data, and Written is when.
	Writer  string    `json:"writer,omitempty"`
	Written time.Time `json:"written,omitzero"`
	// Note says what is unusual about it.
	Note string `json:"note,omitempty"`
}

// TrackedPod says whether a pod has the current values of its sources.
type TrackedPod struct {
	Name  string   `json:"name"`
	State PodState `json:"state"`
	// Why is empty for a current pod, unless that crashes or runs on a last good copy.
	Why string `json:"why,omitempty"`
}

// PodState is the verdict on one pod.
type PodState string

// The states of a pod.
const (
	PodCurrent PodState = "current"
	PodStale   PodState = "stale"
	// PodSuspect is for one that is older than a write which may have changed nothing that it uses.
	PodSuspect PodState = "suspect"
	// PodUnknown is for one with a source that could not be read.
	PodUnknown PodState = "unknown"
)
