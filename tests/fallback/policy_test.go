package fallback

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// readsEverywhere has an init container, a sidecar and the application each print what they find in every
// way in which a pod can read the Secret db and the ConfigMap app.
func readsEverywhere(w *objects.Workload) {
	const script = `echo $V $S_V $C $C_C $(cat /secret/V /config/C /both/V /both/C) $OTHER`
	db, app := corev1.LocalObjectReference{Name: "db"}, corev1.LocalObjectReference{Name: "app"}
	picky(w)
	objects.MountSecret("db", "/secret")(w)
	objects.MountConfigMap("app", "/config")(w)
	objects.Mount(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{Secret: &corev1.SecretProjection{LocalObjectReference: db}},
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: app}},
	}}}, "/both")(w)
	objects.EnvFromSecretKey("app", "OTHER")(w)
	spec := &w.Template.Spec
	main := &spec.Containers[0]
	main.Env = append(main.Env, corev1.EnvVar{Name: "C", ValueFrom: &corev1.EnvVarSource{
		ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: app, Key: "C"},
	}})
	main.EnvFrom = []corev1.EnvFromSource{
		{Prefix: "S_", SecretRef: &corev1.SecretEnvSource{LocalObjectReference: db}},
		{Prefix: "C_", ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: app}},
	}
	first, sidecar := *main, *main
	first.Name, first.Command, first.ReadinessProbe = "first", []string{"sh", "-c", script}, nil
	sidecar.Name, sidecar.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
	sidecar.Command, sidecar.ReadinessProbe = []string{"sh", "-c", script + `; trap exit TERM; sleep 99999 & wait`}, nil
	main.Command = []string{"sh", "-c", script + "; " + main.Command[2]}
	spec.InitContainers = []corev1.Container{first, sidecar}
}

func TestEveryReferenceOfEveryKindGetsTheCopy(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.NewWithPods(t))
	namespace := objects.Namespace(s.Namespace)
	s.Update(namespace, func() { protected(namespace) })
	db := objects.Secret("db", objects.Data{"V": "v1"})
	db.Labels, db.Type = map[string]string{"app.kubernetes.io/instance": "shop"}, "example.com/special"
	app := objects.ConfigMap("app", objects.Data{"C": "c1"})
	app.BinaryData = map[string][]byte{"BINARY": []byte("text")}
	s.Create(db, app, objects.Secret("app", objects.Data{"OTHER": "namesake"}))
	s.NextSecond()
	workloads := []objects.Object{
		objects.Deployment("a", readsEverywhere), objects.StatefulSet("b", readsEverywhere),
		objects.DaemonSet("c", readsEverywhere),
	}
	s.Create(workloads...)
	s.WaitRolledOut(workloads...)
	s.fixUntilCopied("v1")
	s.fix().Exits(0)

	s.UpdateConfigMap("app", objects.Data{"C": "c2"})
	s.set(bad)
	s.fix().Exits(1)
	s.drain(workloads[1:]...)

	s.WaitRolledOut(workloads...)
	for _, workload := range workloads {
		for _, container := range []string{"first", "sidecar", objects.App} {
			assert.Equal(t, "v1 v1 c1 c1 v1c1v1c1 namesake\n", s.Logs(s.Pod(workload), container))
		}
	}
	assert.Empty(t, s.fix().Exits(1).RepairsNothing().Report.Summary["unknown"])
	secretCopy, appCopy := objects.Secret("db-last-good", nil), objects.ConfigMap("app-last-good", nil)
	s.Get(secretCopy)
	s.Get(appCopy)
	assert.Equal(t, map[string]string{"driftmend.io/last-good": "true"}, secretCopy.Labels)
	assert.Equal(t, corev1.SecretTypeOpaque, secretCopy.Type)
	assert.Equal(t, app.BinaryData, appCopy.BinaryData)

	// A correction of one source has the canary try both again.
	s.set("v2")
	assert.Len(t, s.fix().Exits(0).Landed().To("deployments", "a"), 1)
	assert.Equal(t, "v2 v2 c2 c2 v2c2v2c2 namesake\n", s.Logs(s.Pod(workloads[1]), objects.App))
}

func TestPolicyChangesOnlyThePodsOfTrackedUsers(t *testing.T) {
	t.Parallel()
	s, _, _, _ := haltedStory(t)
	redirect := &s.redirects()[0]
	s.Update(redirect, func() { redirect.Annotations["driftmend.io/workloads"] += "Rollout/r,Broker.example.com/bus," })
	bare := func() *corev1.Pod { return objects.Pod("new", picky) }
	broker := ownedBy(bare(), "example.com/v1", "Broker", "bus")
	s.Eventually("the policy knows of it", func() bool { return secretOf(s.admitted(broker)) != "db" })
	elsewhere := podOf("b", picky)
	elsewhere.Namespace = s.NewNamespace()
	ofRollout := objects.Pod("new", picky, objects.PodLabeled("rollouts-pod-template-hash", "abc"))

	for name, test := range map[string]struct {
		pod  *corev1.Pod
		want string
	}{
		"a Deployment's":          {podOf("b", picky), "db-last-good"},
		"an Argo Rollout's":       {ownedBy(ofRollout, "apps/v1", "ReplicaSet", "r-abc"), "db-last-good"},
		"an untracked workload's": {podOf("bb", picky), "db"},
		"another kind's":          {ownedBy(bare(), "apps/v1", "StatefulSet", "b"), "db"},
		"another group's":         {ownedBy(bare(), "other.example.com/v1", "Broker", "bus"), "db"},
		"another namespace's":     {elsewhere, "db"},
		"a bare pod":              {bare(), "db"},
		"with another source":     {podOf("b", objects.EnvFromSecretKey("db2", "V")), "db2"},
	} {
		pod := s.admitted(test.pod)
		assert.Equal(t, test.want, secretOf(pod), name)
		assert.Equal(t, test.want == "db-last-good", pod.Annotations["driftmend.io/last-good"] == "Secret/db", name)
	}

	// A parameter that the policy cannot read lets the pod through as it is.
	s.Update(redirect, func() { delete(redirect.Annotations, "driftmend.io/source") })
	s.Eventually("the policy fails open", func() bool { return secretOf(s.admitted(podOf("b", picky))) == "db" })
}

func TestWithoutThePolicyOneWarningSaysSoAndNothingIsCopied(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := s.Config("audit: false\nrestarts: {fallback: true, probation: 0s}")
	s.Create(protected(objects.Secret("db", objects.Data{"V": "1"})), protected(objects.Secret("other", nil)))
	s.NextSecond()
	s.Deploy("a", objects.Hollow(), optIn, objects.EnvFromSecret("db"), objects.EnvFromSecret("other"))

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0).RepairsNothing()

	assert.Equal(t, map[string]int{"ok": 1, "warning": 1}, fix.Report.Summary)
	assert.Equal(t, "warning/NoAdmissionPolicy", fix.Report.Findings[0].Verdict())
}

func TestSourceThatCannotBeCopiedIsSaidToBeUnprotected(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	data := objects.Data{"V": "first-value"}
	long, taken := protected(objects.Secret(strings.Repeat("n", 250), data)), protected(objects.Secret("taken", data))
	frozen, misspelt := protected(objects.Secret("frozen", data)), objects.Secret("misspelt", data)
	frozen.Immutable, misspelt.Annotations = new(true), map[string]string{"driftmend.io/fallback": "please"}
	theirs := objects.Secret("taken-last-good", objects.Data{"V": "theirs"})
	s.Create(long, taken, frozen, misspelt, theirs)
	s.NextSecond()
	s.Deploy("a", objects.Hollow(), optIn, objects.EnvFromSecret(long.Name), objects.EnvFromSecret("taken"),
		objects.EnvFromSecret("frozen"), objects.EnvFromSecret("misspelt"))

	fix := s.fix().Exits(1).RepairsNothing()

	assert.Contains(t, fix.Expect("revision", long, "warning/NotProtected").Message, "its name is too long")
	assert.Contains(t, fix.Expect("revision", taken, "warning/NotProtected").Message, "is not driftmend's")
	assert.Contains(t, fix.Expect("revision", frozen, "warning/NotProtected").Message, "it is immutable")
	fix.Expect("revision", misspelt, "failed/InvalidAnnotation")
}

func TestFullQuotaIsNamedAndTriedOnce(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	db := s.protectedDB()
	quota := &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "one"},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("1")}},
	}
	s.Create(quota)
	s.Eventually("the quota is counted", func() bool { s.Get(quota); return len(quota.Status.Used) > 0 })
	s.Deploy("a", objects.Hollow(), optIn, objects.EnvFromSecret("db"))

	var fix scenario.Result
	s.Eventually("the copy is due", func() bool { fix = s.fix(); s.NextSecond(); return fix.ExitCode != 0 })

	refused := fix.Expect("revision", db, "failed/RepairRejected")
	assert.Regexp(t, "^it is not protected.*exceeded quota", refused.Message)
	assert.Equal(t, "raise the ResourceQuota in namespace "+s.Namespace, refused.Hint)
	assert.Len(t, fix.Repairs, 1)
	s.Delete(quota)
	s.Eventually("the copy is made", func() bool { s.fix(); return s.copied() != "" })
}

func TestUserThatNeedsAKeyWhichTheCopyLacksIsNotRedirected(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	db := s.protectedDB()
	s.Deploy("a", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V"))
	s.fixUntilCopied("first-value")
	s.crashOnNewPods()
	s.UpdateSecret("db", objects.Data{"V": bad, "NEW": "1"})
	s.Create(objects.Deployment("needy", objects.Hollow(), optIn, objects.Replicas(0),
		objects.EnvFromSecretKey("db", "NEW")))

	s.fix().Exits(1)

	assert.Contains(t, s.fix().Finding("revision", db).Message, "not those of 1 more, which need a key that it lacks")
	assert.Equal(t, "db", secretOf(s.admitted(podOf("needy", objects.EnvFromSecretKey("db", "NEW")))))
}

func TestValueIsNotCopiedWhileOneUserHasYetToTakeIt(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	db := s.protectedDB()
	s.Deploy("server", objects.Hollow(), optIn, objects.EnvFromSecret("db"))
	s.Deploy("client", objects.Hollow(), optIn, objects.EnvFromSecret("db"),
		objects.Annotated("driftmend.io/paused", "true"))
	s.fixUntilCopied("first-value")

	s.set("second-value")
	s.fix().Exits(0)
	for range 4 {
		s.NextSecond() // The server outlasts the probation.
	}

	assert.Contains(t, s.fix().Expect("revision", db, "ok/Healthy").Message, "/client has pods from before")
	assert.Equal(t, "first-value", s.copied())
}
