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
	s := newScene()
	s.Workload.Desired, s.Workload.RestartBy, s.Workload.RestartAt, s.Old = 3, method, s.began, nil
	attempt := s.history.Last()
	attempt.Labels, attempt.Pods, attempt.Canary = nil, 3, false
	attempt.ByAge = &ledger.ByAge{Method: method, Cutoff: s.began, Template: s.Workload.Template.Hash()}
	s.history = ledger.History{}.With(attempt)
	for _, ordinal := range []int{8, 9, 10} {
		pod := s.newPod(-time.Hour, "app")
		pod.Name, pod.Ready = "db-"+strconv.Itoa(ordinal), true
	}
	return s
}

// replace gives a pod a successor of the same name.
func (s *scene) replace(i int, ready bool) {
	pod := s.Current[i]
	pod.Created, pod.Since, pod.Containers[0].Started, pod.Ready = s.began, s.began, s.began, ready
}

func TestWhichPodIsEvictedNext(t *testing.T) {
	for name, test := range map[string]struct {
		before func(*scene)
		want   string
	}{
		"the highest ordinal":               {func(*scene) {}, "db-10"},
		"an unready pod before it":          {func(s *scene) { s.Current[0].Ready = false }, "db-8"},
		"the next, after a ready successor": {func(s *scene) { s.replace(2, true) }, "db-9"},
		"none beside an unready successor":  {func(s *scene) { s.replace(2, false) }, ""},
		"none while the last one terminates": {func(s *scene) {
			s.Current[2].Terminating, s.Current[2].Deleted, s.Current[2].GraceEnds = true, s.began, s.began.Add(time.Minute)
		}, ""},
		"none while a successor is missing":   {func(s *scene) { s.Current = s.Current[:2] }, ""},
		"none within minReadySeconds":         {func(s *scene) { s.replace(2, true); s.Workload.MinReady = time.Minute }, ""},
		"none once the annotation is removed": {func(s *scene) { s.Workload.RestartBy = apps.ByLabel }, ""},
		"none if new pods could not start":    {func(s *scene) { s.Unstartable = checks.ReasonSourceMissing }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneByAge(apps.ByEviction)
			test.before(s)

			var got string
			if pod := s.plan(5 * time.Second).Evict[failedWorkload]; pod != nil {
				got = pod.Name
			}

			assert.Equal(t, test.want, got)
		})
	}
}

func TestHowARestartByRestartAtEnds(t *testing.T) {
	replaceAll := func(s *scene) { s.replace(0, true); s.replace(1, true); s.replace(2, true) }
	for name, test := range map[string]struct {
		before func(*scene)
		want   ledger.State
	}{
		"old pods are left": {func(s *scene) { s.replace(0, true) }, ledger.Rolling},
		"all are replaced":  {replaceAll, ledger.Done},
		"Argo is done, and the last pod is not": {func(s *scene) {
			replaceAll(s)
			s.Current[2].Ready, s.Workload.RestartedAt = false, s.began
		}, ledger.Rolling},
		"Argo has dropped it": {func(s *scene) { s.Workload.RestartedAt = s.began }, ledger.Closed},
		"a deployer removed the field afterwards": {func(s *scene) {
			replaceAll(s)
			s.Workload.RestartAt = time.Time{}
		}, ledger.Done},
		"a deployer removed it before Argo was done": {
			func(s *scene) { s.Workload.RestartAt = time.Time{} }, ledger.Reverted,
		},
		"a successor crashes": {func(s *scene) {
			s.replace(0, false)
			s.Current[0].Containers[0].CrashLooping = true
		}, ledger.Halting},
		"an old pod crashes": {
			func(s *scene) { s.Current[0].Ready, s.Current[0].Containers[0].CrashLooping = false, true }, ledger.Rolling,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSceneByAge(apps.ByRestartAt)
			test.before(s)

			s.at(5 * time.Second)

			assert.Equal(t, test.want, s.history.Last().State)
		})
	}
}
