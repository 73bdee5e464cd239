package workloads

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// deployBoth changes the Secret and the template of a Rollout together, and waits until its update pauses.
func deployBoth(t *testing.T, s *scenario.Scenario, form shape) (web rollout, config string) {
	setPassword(s, "first")
	web, config = deployRollout(t, s, "web", form, objects.Replicas(2), optIn, onDB), limits(s, "deadline: 1s")
	baseline(s, config)
	setPassword(s, "second")
	s.NextSecond()
	web.update()
	web.waitUntilPodsRun()
	return web, config
}

func (r rollout) waitUntilPodsRun() {
	r.s.Eventually("its pods run", func() bool {
		return !slices.ContainsFunc(r.pods(), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	})
}

func (r rollout) passwords() (all []string) {
	r.waitUntilPodsRun()
	for _, pod := range r.pods() {
		all = append(all, passwordIn(r.s, pod))
	}
	slices.Sort(all)
	return all
}

func TestStablePodsStayWhileAnUpdateTriesTheChange(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		shape
		paused []string
	}{
		"canary":     {shape{}, []string{"first", "second"}},
		"blue-green": {shape{blueGreen: true}, []string{"first", "first", "second", "second"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			web, config := deployBoth(t, s, test.shape)

			held := s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "pending/RolloutInProgress")

			assert.Contains(t, held.Hint, "promote the update")
			assert.Equal(t, test.paused, web.passwords())

			// A blue-green Rollout is healthy with its old pods, which it keeps for an hour.
			web.tell("promoteFull")
			web.waitFor("Healthy", len(test.paused))
			s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "ok/Healthy")
			s.Run(config, "wait", "--timeout=30s").Exits(0)
		})
	}
}

func TestStablePodsStayAfterAnAbort(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web, config := deployBoth(t, s, shape{})
	stable := slices.IndexFunc(web.pods(), func(pod *corev1.Pod) bool { return passwordIn(s, pod) == "first" })
	kept := string(web.pods()[stable].UID)
	web.tell("abort")
	web.waitFor("Degraded", 2)

	aborted := s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, web, "failed/UpdateAborted")

	assert.Contains(t, aborted.Message, "Secret "+s.Namespace+"/db is suspect")
	assert.Contains(t, uidsOf(web.pods()), kept)

	// The pod that Argo made when it fell back has the rejected value.
	s.NextSecond()
	setPassword(s, "first")
	s.Run(limits(s, ""), "fix").Exits(0).Expect(revision, web, fixed)
	assert.Equal(t, []string{"first", "first"}, web.passwords())
}
