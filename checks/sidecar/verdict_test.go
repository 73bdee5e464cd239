package sidecar

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/source"
)

var settings = checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "settings"}

func proxyOf(changed time.Time) subject {
	return subject{
		Sidecar: Sidecar{Container: "proxy", Source: &conf.SourceRef{}},
		content: source.Source{Object: settings, Exists: true, DataTime: changed},
	}
}

func runningSince(started time.Time) instance {
	return instance{
		pod:     &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(started)}},
		started: started,
		mounts:  []string{"/config/"},
	}
}

func verdictOf(f checks.Finding) string { return string(f.Status) + " " + string(f.Reason) }

func TestDecide(t *testing.T) {
	const old, young = time.Hour, 30 * time.Second
	of := func(r result) outcome { return outcome{result: r} }
	file := func(path string, r result) outcome { return outcome{probe: Probe{File: path}, result: r} }
	for name, c := range map[string]struct {
		podAge, sourceAge time.Duration
		outcomes          []outcome
		want              string
		allowed           allowedRepairs
		repeats           bool
	}{
		"all pass": {old, old, []outcome{of(passed)}, "ok Healthy", noRepairs, false},
		"only the mounted source is read": {
			old, old, []outcome{file("/config/k", passed)}, "warning ProbeReadsSource", noRepairs, false,
		},
		"the same, by command, beside the image": {
			old, old, []outcome{{probe: Probe{Exec: []string{"/bin/cat", "/config/k"}}}, {probe: Probe{Image: &struct{}{}}}},
			"warning ProbeReadsSource", noRepairs, false,
		},
		"a command that compares with the mount": {
			old, old, []outcome{{probe: Probe{Exec: []string{"cmp", "/config/k", "/loaded/k"}}}}, "ok Healthy", noRepairs, false,
		},
		"the mount, and the process": {
			old, old, []outcome{file("/config/k", passed), of(passed)}, "ok Healthy", noRepairs, false,
		},
		"one mismatch": {old, old, []outcome{of(passed), of(mismatched)}, "drifted ConfigMismatch", allRepairs, false},
		"only a doubt": {old, old, []outcome{of(ambiguous)}, "drifted ConfigMismatch", harmlessRepairs, false},
		"a mismatch, and a probe that cannot run": {
			old, old, []outcome{of(mismatched), of(unrunnable)}, "drifted ConfigMismatch", harmlessRepairs, false,
		},
		"a mismatch, and a rotated log": {
			old, old, []outcome{of(mismatched), of(rotated)}, "drifted ConfigMismatch", allRepairs, false,
		},
		"a probe that cannot run": {old, old, []outcome{of(passed), of(unrunnable)}, "unknown ProbeFailed", noRepairs, false},
		"a rotated log":           {old, old, []outcome{of(rotated)}, "unknown LogRotated", harmlessRepairs, false},
		"not listening yet": {
			young, old, []outcome{of(notListening), of(mismatched)}, "pending SidecarStarting", noRepairs, false,
		},
		"never listening": {old, old, []outcome{of(notListening)}, "unknown ProbeFailed", noRepairs, false},
		"a late volume": {
			old, young, []outcome{file("/config/k", mismatched)}, "pending VolumeNotRefreshed", noRepairs, false,
		},
		"a late volume, seen by command": {
			old, young, []outcome{{probe: Probe{Exec: []string{"sha256sum", "/config/k"}}, result: mismatched}},
			"pending VolumeNotRefreshed", noRepairs, false,
		},
		"a volume that stays behind": {
			old, apps.KubeletRefresh, []outcome{file("/config/k", mismatched)}, "drifted ConfigMismatch", allRepairs, false,
		},
		"a volume newer than the change": {
			young / 2, young, []outcome{file("/config/k", mismatched)}, "drifted ConfigMismatch", allRepairs, false,
		},
		"a fresh volume, a stale server": {
			old, young, []outcome{file("/config/k", passed), of(mismatched)}, "drifted ConfigMismatch", allRepairs, false,
		},
		"a volume that no probe reads": {
			old, young, []outcome{file("/config-copy/k", mismatched)}, "drifted ConfigMismatch", allRepairs, true,
		},
	} {
		d := proxyOf(ago(c.sourceAge)).decide(checks.Finding{}, runningSince(ago(c.podAge)), c.outcomes, now)
		assert.Equal(t, c.want, verdictOf(d.Finding), name)
		assert.Equal(t, c.allowed, d.allowed, name)
		assert.Equal(t, c.repeats, d.repeatUntil.After(now), name)
	}
}

func TestNoVerdictOutrunsItsEvidence(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	sometime := func() time.Time { return ago(time.Duration(random.IntN(240)) * time.Second) }
	for range 5000 {
		outcomes := make([]outcome, random.IntN(5))
		seen := map[result]bool{}
		for i := range outcomes {
			outcomes[i] = outcome{
				probe:  Probe{File: []string{"/config/k", "/other"}[random.IntN(2)]},
				result: result(random.IntN(int(unrunnable) + 1)),
			}
			seen[outcomes[i].result] = true
		}
		delete(seen, passed)
		s, running := proxyOf(sometime()), runningSince(sometime())
		d := s.decide(checks.Finding{}, running, outcomes, now)

		require.Equal(t, len(seen) == 0, d.Status.Healthy(), "healthy means that every probe passed: %v", outcomes)
		if d.allowed == allRepairs {
			require.True(t, seen[mismatched] && !seen[unrunnable] && !seen[notListening],
				"a restart needs proof, and a way to verify it: %v", outcomes)
		}
		if d.Status == checks.Pending {
			require.True(t, d.allowed == noRepairs && d.Await > 0 && d.Await <= apps.KubeletRefresh,
				"a wait is idle and bounded: %v", outcomes)
		}
		slices.Reverse(outcomes)
		require.Equal(t, d, s.decide(checks.Finding{}, running, outcomes, now), "the order of probes does not matter")
	}
}

func TestLocate(t *testing.T) {
	ordinary := corev1.PodSpec{Containers: []corev1.Container{{Name: "proxy"}}}
	up := func(age time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(ago(age))}}
	}
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	diedAfter := func(life time.Duration) corev1.ContainerState {
		return corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{
				ExitCode: 1, StartedAt: metav1.NewTime(ago(life)), FinishedAt: metav1.NewTime(now),
			},
		}
	}
	const found = " "
	for name, c := range map[string]struct {
		spec        corev1.PodSpec
		state, last corev1.ContainerState
		restarts    int32
		want        string
	}{
		"ordinary": {spec: ordinary, state: up(0), want: found},
		"native": {
			spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: "proxy", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
			},
			state: up(0),
			want:  found,
		},
		"a plain init container": {
			spec: corev1.PodSpec{InitContainers: ordinary.Containers}, state: up(0), want: "drifted SidecarMissing",
		},
		"absent":                 {want: "drifted SidecarMissing"},
		"being created":          {spec: ordinary, state: waiting("ContainerCreating"), want: "pending SidecarStarting"},
		"its image is not found": {spec: ordinary, state: waiting("ImagePullBackOff"), want: "drifted SidecarStarting"},
		"backing off": {
			spec: ordinary, state: waiting("CrashLoopBackOff"), restarts: 2, want: "drifted SidecarCrashLooping",
		},
		"up between two crashes": {
			spec: ordinary, state: up(time.Second), last: diedAfter(time.Second),
			restarts: 2, want: "drifted SidecarCrashLooping",
		},
		"up for good after crashes": {
			spec: ordinary, state: up(time.Minute), last: diedAfter(time.Second), restarts: 9, want: found,
		},
		"killed after a long life": {
			spec: ordinary, state: up(time.Second), last: diedAfter(time.Hour), restarts: 9, want: found,
		},
	} {
		pod := &corev1.Pod{Spec: c.spec, Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "proxy", State: c.state, LastTerminationState: c.last, RestartCount: c.restarts},
		}}}
		_, finding, isRunning := proxyOf(now).locate(checks.Finding{}, pod, now)
		assert.Equal(t, c.want, verdictOf(finding), name)
		assert.Equal(t, c.want == found, isRunning, name)
	}
}

func TestOnlyRefreshedMountsOfTheSourceCount(t *testing.T) {
	named := corev1.LocalObjectReference{Name: settings.Name}
	pod := &corev1.Pod{Spec: corev1.PodSpec{Volumes: []corev1.Volume{
		{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: settings.Name}}},
		{
			Name:         "namesake",
			VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: named}},
		},
		{Name: "projected", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: named}}},
		}}},
	}}}
	pod.Spec.Containers = []corev1.Container{{Name: "proxy", VolumeMounts: []corev1.VolumeMount{
		{Name: "secret", MountPath: "/a"},
		{Name: "secret", MountPath: "/b", SubPath: "k"},
		{Name: "namesake", MountPath: "/c"},
		{Name: "projected", MountPath: "/d/"},
	}}}
	assert.Equal(t, []string{"/a/", "/d/"}, mountsOf(settings, &pod.Spec, "proxy"))
}

func TestRequirements(t *testing.T) {
	for format, values := range map[Format]map[string]bool{
		FormatDuration:       {"": true, "1h30m": true, "30": false, "30s\n": false},
		FormatJSONStringList: {"": true, `["--a"]`: true, "[1]": false, "--a": false},
	} {
		for value, parses := range values {
			fault := unparsable(source.Source{Object: settings, Data: keyed(value)}, []Requirement{{Key: "k", Format: format}})
			assert.Equal(t, parses, fault == "", "%s %q", format, value)
		}
	}
}
