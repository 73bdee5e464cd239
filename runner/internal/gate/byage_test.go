package gate

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// newSceneByAge returns a restart of three ready pods, none of which has been replaced yet.
func newSceneByAge(method apps.RestartMethod) *scene {
	l := newScene()
	l.Workload.Desired, l.Workload.RestartBy, l.Workload.RestartAt, l.Old = 3, method, l.began, nil
	attempt := l.history.Last()
	attempt.Labels, attempt.Pods, attempt.Canary = nil, 3, false
	attempt.ByAge = &ledger.ByAge{Method: method, Cutoff: l.began, Template: l.Workload.Template.Hash()}
	l.history = ledger.History{}.With(attempt)
	for _, ordinal := range []int{8, 9, 10} {
		pod := l.newPod(-time.Hour, "app")
		pod.Name, pod.Ready = "db-"+strconv.Itoa(ordinal), true
	}
	return l
}

// replace gives a pod a successor of the same name.
func (l *scene) replace(i int, ready bool) {
	pod := l.Current[i]
	pod.Created, pod.Since, pod.Containers[0].Started, pod.Ready = l.began, l.began, l.began, ready
}

func TestWhichPodIsEvictedNext(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*scene)
		want   string
	}{
		"the highest ordinal":               {func(*scene) {}, "db-10"},
		"an unready pod before it":          {func(l *scene) { l.Current[0].Ready = false }, "db-8"},
		"the next, after a ready successor": {func(l *scene) { l.replace(2, true) }, "db-9"},
		"none beside an unready successor":  {func(l *scene) { l.replace(2, false) }, ""},
		"none while the last one terminates": {func(l *scene) {
			l.Current[2].Terminating, l.Current[2].Deleted, l.Current[2].GraceEnds = true, l.began, l.began.Add(time.Minute)
		}, ""},
		"none while a successor is missing":   {func(l *scene) { l.Current = l.Current[:2] }, ""},
		"none within minReadySeconds":         {func(l *scene) { l.replace(2, true); l.Workload.MinReady = time.Minute }, ""},
		"none once the annotation is removed": {func(l *scene) { l.Workload.RestartBy = apps.ByLabel }, ""},
		"none if new pods could not start":    {func(l *scene) { l.Unstartable = checks.ReasonSourceMissing }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSceneByAge(apps.ByEviction)
			test.before(l)

			var got string
			if pod := l.plan(5 * time.Second).Evict[failedWorkload]; pod != nil {
				got = pod.Name
			}

			assert.Equal(t, test.want, got)
		})
	}
}

func TestHowARestartByRestartAtEnds(t *testing.T) {
	replaceAll := func(l *scene) { l.replace(0, true); l.replace(1, true); l.replace(2, true) }
	for name, test := range map[string]struct {
		before func(*scene)
		want   ledger.State
	}{
		"old pods are left":                          {func(l *scene) { l.replace(0, true) }, ledger.Rolling},
		"all are replaced":                           {replaceAll, ledger.Done},
		"Argo is done, and the last pod is not":      {func(l *scene) { replaceAll(l); l.Current[2].Ready, l.Workload.RestartedAt = false, l.began }, ledger.Rolling},
		"Argo has dropped it":                        {func(l *scene) { l.Workload.RestartedAt = l.began }, ledger.Closed},
		"a deployer removed the field afterwards":    {func(l *scene) { replaceAll(l); l.Workload.RestartAt = time.Time{} }, ledger.Done},
		"a deployer removed it before Argo was done": {func(l *scene) { l.Workload.RestartAt = time.Time{} }, ledger.Reverted},
		"a successor crashes":                        {func(l *scene) { l.replace(0, false); l.Current[0].Containers[0].CrashLooping = true }, ledger.Halting},
		"an old pod crashes":                         {func(l *scene) { l.Current[0].Ready, l.Current[0].Containers[0].CrashLooping = false, true }, ledger.Rolling},
	} {
		t.Run(name, func(t *testing.T) {
			l := newSceneByAge(apps.ByRestartAt)
			test.before(l)

			l.at(5 * time.Second)

			assert.Equal(t, test.want, l.history.Last().State)
		})
	}
}
