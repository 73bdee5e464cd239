//go:build argocd || kapp

package deploy

import (
	"slices"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
)

// survivesABadValue has a deployer bring a bad value, and then its correction. assertInSync has it compare
// and prune.
func (s site) survivesABadValue(deploy func(manifest string), assertInSync func()) {
	config := s.Config("audit: false\nrestarts: {fallback: true, settle: 0s, soak: 0s, probation: 1s}")
	account := s.InstallChart(config)
	user := []objects.Tweak{objects.Hollow(), optedIn, objects.EnvFromSecret("db")}
	canary, spared := objects.Deployment("a", user...), objects.Deployment("b", user...)
	valueOf := func(name string) string {
		return s.kubectl("get", "secret", name, "--namespace", s.Namespace, "--ignore-not-found",
			"--output=go-template={{.data.V | base64decode}}")
	}
	release := func(value string) {
		db := objects.Secret("db", objects.Data{"V": value})
		db.Annotations = map[string]string{"driftmend.io/fallback": "true"}
		s.NextSecond()
		deploy(s.Manifest(db, objects.Deployment("a", user...), objects.Deployment("b", user...)))
		s.Eventually(value+" is deployed", func() bool { return valueOf("db") == value })
	}
	fixUntilCopied := func(value string) {
		s.Eventually(value+" is copied", func() bool {
			s.RunWith(account, config, "fix").Exits(0)
			return valueOf("db-last-good") == value
		})
	}
	release("first")
	s.Eventually("the workloads exist", func() bool {
		return s.kubectl("get", "deployments", "--namespace", s.Namespace,
			"--output=name") == "deployment.apps/a\ndeployment.apps/b\n"
	})
	s.WaitRolledOut(canary, spared)
	fixUntilCopied("first")

	old := []string{s.Pod(canary).Name, s.Pod(spared).Name}
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if slices.Contains(old, pod.Name) || pod.Annotations["driftmend.io/last-good"] != "" {
			return hollow.Ready
		}
		return hollow.CrashLooping
	})
	release("bad")
	s.RunWith(account, config, "fix").Exits(1)
	s.Delete(s.Pod(spared))
	s.WaitRolledOut(canary, spared)
	assertInSync()
	assert.Equal(s.t, "db-last-good", s.Pod(spared).Spec.Containers[0].EnvFrom[0].SecretRef.Name)
	assert.Equal(s.t, "first", valueOf("db-last-good"))
	assert.Equal(s.t, "bad", valueOf("db"))

	s.SetHollowBehavior(nil)
	release("second")
	fixUntilCopied("second")
	assertInSync()
	assert.Equal(s.t, 2, s.ReplicaSets(spared))
}
