package sidecar

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// Entries answers what the entries of a config, taken together, can prove.
type Entries []Sidecar

// Warnings describes the entries that are valid, and pass whatever config their sidecar has.
func (entries Entries) Warnings() (warnings []string) {
	for i, s := range entries {
		if s.Source != nil && !slices.ContainsFunc(s.Expect, Probe.concernsSource) {
			warnings = append(warnings,
				fmt.Sprintf("sidecars[%d] has a source and no probe of it, so it passes while container %s runs on an old %s: "+
					"add a probe under expect that asks the process what it has loaded", i, s.Container, s.Source))
		}
	}
	return warnings
}

// ReloadedInPlace returns, by source, the containers of a workload that an entry keeps
// current without replacing their pod. It implements revision.InPlaceReloads.
func (entries Entries) ReloadedInPlace(
	ctx context.Context, env checks.Env, workload *apps.Workload,
) (map[checks.Object][]apps.Reload, error) {
	reloads := map[checks.Object][]apps.Reload{}
	for _, s := range entries {
		if !s.mayCover(workload.Object, env.Scope) || s.Selector != "" && !s.Selector.matches(workload.Template.Labels) {
			continue
		}
		keys := s.reloadedKeys(workload)
		if len(keys) == 0 {
			continue
		}
		if err := selectsNamespace(ctx, env, s.NamespaceSelector, workload.Namespace); err == nil {
			object := s.Source.In(workload.Namespace)
			reloads[object] = append(reloads[object], apps.Reload{Container: s.Container, Keys: keys})
		} else if !errors.Is(err, errNotSelected) {
			return nil, err
		}
	}
	return reloads, nil
}

// reloadedKeys returns the keys of its source whose change the entry would notice, if it has
// a step that loads them. In doubt there are none: a needless roll is better than a lost change.
func (s Sidecar) reloadedKeys(workload *apps.Workload) (keys []string) {
	harmless := func(step Step) bool { return !step.disruptive() }
	if s.Source == nil || checks.Ignored(workload.Template.Annotations) || !slices.ContainsFunc(s.Repair, harmless) {
		return nil
	}
	object, spec := s.Source.In(workload.Namespace), workload.Template.Spec()
	// The template does not show where an injected container mounts the source, so any file may be it.
	mounts := []string{"/"}
	if container, inTemplate := sidecarIn(spec, s.Container); inTemplate {
		if readsOnlyAtStart(object, spec, container.Name) {
			return nil
		}
		mounts = mountsOf(object, spec, container.Name)
	}
	for _, probe := range s.Expect {
		switch {
		case probe.Log != nil && probe.Lacks == nil:
			// It wants a line from after the source's last change, whichever key that was to.
			return []string{apps.WholeSource}
		case probe.key() != "" && probe.Image == nil && !probe.onlyReads(mounts):
			keys = append(keys, probe.key())
		}
	}
	return keys
}

// concernsSource is false for a probe that compares the image with a fixed pattern.
func (probe Probe) concernsSource() bool { return probe.Image == nil || probe.key() != "" }

// onlyReads reports whether the probe does nothing but read a file in one of the
// directories. A command other than these two may well ask the process.
func (probe Probe) onlyReads(directories []string) bool {
	printsFile := len(probe.Exec) == 0 || slices.Contains([]string{"cat", "sha256sum"}, path.Base(probe.Exec[0]))
	return printsFile && probe.readsUnder(directories)
}

// onlyReadMounts reports whether there are probes of the source, and all read it where the
// kubelet mounts it. They show what the kubelet did, and nothing of what the process loaded.
func onlyReadMounts(outcomes []outcome, mounts []string) bool {
	ofSource := slices.DeleteFunc(slices.Clone(outcomes), func(o outcome) bool { return !o.probe.concernsSource() })
	return len(ofSource) > 0 && !slices.ContainsFunc(ofSource, func(o outcome) bool { return !o.probe.onlyReads(mounts) })
}
