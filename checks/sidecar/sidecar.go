// Package sidecar checks that a container is in every pod of a workload, and
// that it really has the current content of its Secret or ConfigMap.
package sidecar

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// Name is the check's name.
const Name = "sidecar"

// The reasons of this check's findings.
const (
	ReasonConfigMismatch checks.Reason = "ConfigMismatch"
	ReasonMissing        checks.Reason = "SidecarMissing"
	ReasonCrashLooping   checks.Reason = "SidecarCrashLooping"
	ReasonStarting       checks.Reason = "SidecarStarting"
	ReasonVolumeLagging  checks.Reason = "VolumeNotRefreshed"
	ReasonProbeFailed    checks.Reason = "ProbeFailed"
	ReasonLogRotated     checks.Reason = "LogRotated"
	ReasonNoConfig       checks.Reason = "NoConfig"
	ReasonNoPods         checks.Reason = "NoPods"
)

// New returns the check for sidecars.
func New(sidecars []Sidecar) checks.Check { return check{sidecars} }

type check struct{ sidecars []Sidecar }

func (check) Name() string { return Name }

// subject is a configured sidecar, with what has been read about it.
type subject struct {
	Sidecar
	entry    string
	workload *checks.Workload
	// content does not exist if there is no source, or an optional one is absent.
	content source.Source
	// fatal says why the pod could not start again with this content.
	fatal string
}

func (c check) inScope(scope checks.Scope) (subjects []subject) {
	for i, s := range c.sidecars {
		if scope.Allows(s.Workload.Namespace) && scope.Wants(checks.Object(s.Workload)) {
			subjects = append(subjects, subject{Sidecar: s, entry: strconv.Itoa(i)})
		}
	}
	return subjects
}

func (s Sidecar) sources() (objects []checks.Object) {
	for _, ref := range []*checks.SourceRef{s.Source, s.FallbackSource} {
		if ref != nil {
			objects = append(objects, ref.In(s.Workload.Namespace))
		}
	}
	return objects
}

// observer reads each source once in an observation.
type observer struct {
	env     checks.Env
	sources memo.Cache[checks.Object, source.Source]
}

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

// Stream implements checks.Streamer.
func (c check) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	o := &observer{env: env}
	byWorkload := map[checks.WorkloadRef][]subject{}
	for _, s := range c.inScope(env.Scope) {
		byWorkload[s.Workload] = append(byWorkload[s.Workload], s)
	}
	checks.Each(slices.Collect(maps.Values(byWorkload)), func(subjects []subject) {
		findings := checks.InParallel(subjects, func(s subject) []checks.Finding { return o.observe(ctx, s) })
		deliver(checks.Result{Findings: slices.Concat(findings...)})
	})
}

func (o *observer) read(ctx context.Context, object checks.Object) (source.Source, error) {
	return o.sources.Get(object, func() (source.Source, error) { return source.Read(ctx, o.env.Cluster, object) })
}

func (o *observer) observe(ctx context.Context, s subject) []checks.Finding {
	finding := checks.Finding{Object: checks.Object(s.Workload), Entry: s.entry, DependsOn: s.sources()}
	rollout, err := o.env.Workloads.RolloutOf(ctx, finding.Object)
	if err != nil {
		return []checks.Finding{finding.Unread(finding.Object, err, s.Optional)}
	}
	s.workload, finding.UID = rollout.Workload, rollout.Workload.UID
	if checks.Ignored(s.workload.Annotations) {
		return []checks.Finding{finding.Ignoring(finding.Object)}
	}
	for _, object := range s.sources() {
		if s.content, err = o.read(ctx, object); err != nil {
			return []checks.Finding{finding.Unobserved(err)}
		}
		if s.content.Exists {
			break
		}
	}
	if refusal, refused := s.unusable(finding); refused {
		return []checks.Finding{refusal}
	}
	s.fatal, finding.Inputs = unparsable(s.content, s.Requires), []checks.Input{s.input()}

	pods := rollout.Live()
	if len(pods) == 0 {
		return []checks.Finding{finding.With(checks.Skipped, ReasonNoPods, "it has no pods")}
	}
	return checks.InParallel(pods, func(pod *checks.Replica) checks.Finding {
		podFinding := finding
		podFinding.Part = pod.Name
		return s.guard(o.observePod(ctx, podFinding, s, pod))
	})
}

// unusable reports a source that the probes cannot be compared with.
func (s subject) unusable(finding checks.Finding) (checks.Finding, bool) {
	if s.Source != nil && !s.content.Exists && !s.Optional {
		return finding.With(checks.Failed, checks.ReasonSourceMissing, s.sources()[0].String()+" does not exist").
			WithHint("create it, or set optional: true if no config is healthy"), true
	}
	for _, probe := range s.probes() {
		if _, present := s.content.Data[probe.key()]; probe.key() != "" && !present {
			return finding.With(checks.Failed, checks.ReasonSourceInvalid, fmt.Sprintf("%s has no key %s", s.content.Object, probe.key())).
				WithHint("correct the key, or add ifKey to the probe"), true
		}
	}
	return finding, false
}

// probes returns those that apply to the source's current content.
func (s subject) probes() []Probe {
	if s.Source != nil && !s.content.Exists {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(s.Expect), func(probe Probe) bool {
		return probe.IfKey != "" && len(s.content.Data[probe.IfKey]) == 0 || len(s.content.Data[probe.UnlessKey]) > 0
	})
}

// input is the workload itself if there is no source to blame.
func (s subject) input() checks.Input {
	if !s.content.Exists {
		return checks.Input{Source: s.workload.Object, Version: string(s.workload.UID)}
	}
	// Not the resourceVersion, which our own touch moves.
	return checks.Input{Source: s.content.Object, Version: strconv.FormatInt(s.content.DataTime.Unix(), 10), Changed: s.content.DataTime}
}

// guard withdraws the repairs while the config would be fatal at start.
func (s subject) guard(finding checks.Finding) checks.Finding {
	if s.fatal == "" {
		return finding
	}
	hint := "correct the value before the pod next starts"
	switch finding.Status {
	case checks.OK:
		finding = finding.With(checks.Warning, checks.ReasonSourceInvalid, s.fatal+", so the pod could not start again").WithHint(hint)
	case checks.Drifted:
		finding = finding.With(checks.Failed, checks.ReasonSourceInvalid,
			finding.Message+"; nothing is tried, because "+s.fatal+", and a new pod could not start").WithHint(hint)
	}
	finding.Repairs, finding.Unstartable = nil, checks.ReasonSourceInvalid
	return finding
}

// unparsable never quotes the parser's error, which would quote the value.
func unparsable(content source.Source, requirements []Requirement) string {
	for _, requirement := range requirements {
		value := content.Data[requirement.Key]
		var err error
		switch {
		case len(value) == 0:
		case requirement.Format == FormatDuration:
			_, err = time.ParseDuration(string(value))
		default:
			err = json.Unmarshal(value, new([]string))
		}
		if err != nil {
			return fmt.Sprintf("key %s of %s is not a valid %s", requirement.Key, content.Object, requirement.Format)
		}
	}
	return ""
}
