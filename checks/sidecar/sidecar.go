// Package sidecar checks that a container is in every pod of a workload or of
// a selector, and that it really has the current content of its Secret or ConfigMap.
package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/parallel"
)

// Name is the check's name.
const Name = "sidecar"

// The reasons of this check's findings.
const (
	ReasonConfigMismatch   checks.Reason = "ConfigMismatch"
	ReasonImageMismatch    checks.Reason = "ImageMismatch"
	ReasonProbeReadsSource checks.Reason = "ProbeReadsSource"
	ReasonMissing          checks.Reason = "SidecarMissing"
	ReasonCrashLooping     checks.Reason = "SidecarCrashLooping"
	ReasonStarting         checks.Reason = "SidecarStarting"
	ReasonVolumeLagging    checks.Reason = "VolumeNotRefreshed"
	ReasonProbeFailed      checks.Reason = "ProbeFailed"
	ReasonLogRotated       checks.Reason = "LogRotated"
	ReasonNoConfig         checks.Reason = "NoConfig"
	ReasonNoPods           checks.Reason = "NoPods"
)

// New returns the check for sidecars.
func New(sidecars []Sidecar) checks.Check { return check{sidecars} }

type check struct{ sidecars []Sidecar }

func (check) Name() string { return Name }

// subject is an entry of the config as it applies to one object, with what has been read about it.
type subject struct {
	Sidecar
	entry string
	// object is what the findings are about: a workload, or a selected pod that has none.
	object checks.Object
	uid    types.UID
	// workload is nil for such a pod.
	workload *apps.Workload
	// content does not exist if there is no source, or an optional one is absent.
	content source.Source
	// fatal says why the pod could not start again with this content.
	fatal string
}

func (s subject) sources() (objects []checks.Object) {
	for _, ref := range []*conf.SourceRef{s.Source, s.FallbackSource} {
		if ref != nil {
			objects = append(objects, ref.In(s.object.Namespace))
		}
	}
	return objects
}

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

// Stream implements checks.Streamer.
func (c check) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	newObserver(c.sidecars, env, deliver).run(ctx)
}

// observe judges one object by one entry. There is no finding if the entry has a
// selector that matches none of the object's pods.
func (o *observer) observe(ctx context.Context, s subject) []checks.Finding {
	finding := checks.Finding{Object: s.object, DependsOn: s.sources(), Advice: checks.Advice{Entry: s.entry}}
	var (
		pods []*apps.Pod
		err  error
	)
	o.reads.Do(s.object.Namespace, func() { s.workload, pods, err = o.podsOf(ctx, s) })
	switch {
	case errors.Is(err, errNotSelected), s.Selector != "" && apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return []checks.Finding{finding.Unread(s.object, err, s.Optional)}
	case s.workload == nil:
		s.uid = pods[0].UID
	default:
		s.uid = s.workload.UID
	}
	finding.UID = s.uid
	if s.workload != nil && checks.Ignored(s.workload.Annotations) {
		return []checks.Finding{finding.Ignoring(s.object, s.workload.Annotations)}
	}
	var namespace apps.Namespace
	if o.reads.Do(s.object.Namespace, func() {
		namespace,
			err = apps.In(o.env).Namespaces.Get(ctx, s.object.Namespace)
	}); err != nil {
		return []checks.Finding{finding.Unobserved(err)}
	}
	if checks.Ignored(namespace.Annotations) {
		return []checks.Finding{finding.Ignoring(namespace.Object, namespace.Annotations)}
	}
	if o.reads.Do(s.object.Namespace, func() { s.content, err = o.readFirst(ctx, s.sources()) }); err != nil {
		return []checks.Finding{finding.Unobserved(err)}
	}
	if refusal, refused := s.unusable(finding); refused {
		return []checks.Finding{refusal}
	}
	s.fatal, finding.Inputs = unparsable(s.content, s.Requires), []checks.Input{s.input()}

	if len(pods) == 0 {
		return []checks.Finding{finding.With(checks.Skipped, ReasonNoPods, "it has no pods")}
	}
	return slices.Concat(parallel.Map(pods, func(pod *apps.Pod) (findings []checks.Finding) {
		podFinding := finding
		if s.workload != nil {
			podFinding.Part = pod.Name
		}
		o.pods.Do(s.object.Namespace, func() {
			if verdict, selected := o.observePod(ctx, podFinding, s, pod); selected {
				findings = append(findings, s.guard(o.withNextPod(ctx, verdict, s)))
			}
		})
		return findings
	})...)
}

// podsOf returns the subject's workload, if it is one, and the pods to judge. A
// workload's pods come from its rollout even if a selector has listed them: the gate
// reads the same rollout, and must not take a pod for healthy that was never probed.
func (o *observer) podsOf(ctx context.Context, s subject) (*apps.Workload, []*apps.Pod, error) {
	if s.Selector != "" {
		if err := selectsNamespace(ctx, o.env, s.NamespaceSelector, s.object.Namespace); err != nil {
			return nil, nil, err
		}
	}
	if s.object.Kind == checks.Pod {
		pod, err := o.selectedPod(ctx, s.Selector, s.object)
		return nil, []*apps.Pod{{Object: s.object, UID: pod.uid}}, err
	}
	rollout, err := apps.In(o.env).RolloutOf(ctx, s.object)
	if err != nil {
		return nil, nil, err
	}
	if s.Selector != "" {
		err = o.selectsWorkload(ctx, s.Selector, rollout)
	}
	return rollout.Workload, rollout.Live(), err
}

// unusable reports a source that the probes cannot be compared with.
func (s subject) unusable(finding checks.Finding) (checks.Finding, bool) {
	if s.Source != nil && !s.content.Exists && !s.Optional {
		return finding.With(checks.Failed, checks.ReasonSourceMissing, s.sources()[0].String()+" does not exist").
			WithHint("create it, or set optional: true if no config is healthy"), true
	}
	for _, probe := range s.probes() {
		if _, present := s.content.Data[probe.key()]; probe.key() != "" && !present {
			message := fmt.Sprintf("%s has no key %s", s.content.Object, probe.key())
			return finding.With(checks.Failed, checks.ReasonSourceInvalid, message).
				WithHint("correct the key, or add ifKey to the probe"), true
		}
		if probe.ServesKey != "" && len(certs.Parse(s.content.Data[probe.ServesKey])) == 0 {
			message := fmt.Sprintf("key %s of %s holds no PEM certificate", probe.ServesKey, s.content.Object)
			return finding.With(checks.Failed, checks.ReasonSourceInvalid, message).
				WithHint("put the certificate there, or correct servesKey"), true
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

// input is the object itself if there is no source to blame.
func (s subject) input() checks.Input {
	if !s.content.Exists {
		return checks.Input{Source: s.object, Version: string(s.uid)}
	}
	// Not the resourceVersion, which our own touch moves.
	return checks.Input{
		Source: s.content.Object, Version: strconv.FormatInt(s.content.DataTime.Unix(), 10), Changed: s.content.DataTime,
	}
}

// guard withdraws the repairs while the config would be fatal at start.
func (s subject) guard(finding checks.Finding) checks.Finding {
	if s.fatal == "" {
		return finding
	}
	hint := "correct the value before the pod next starts"
	switch finding.Status {
	case checks.OK, checks.Warning:
		finding = finding.With(checks.Warning, checks.ReasonSourceInvalid, s.fatal+", so the pod could not start again").
			WithHint(hint)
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
