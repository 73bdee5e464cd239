package revisions

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestInstallingOrLosingTheLedgerRestartsNothing(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	older := s.Deploy("older", onDB()...)
	s.NextSecond()
	setPassword(s, "second")
	newer := s.Deploy("newer", onDB()...)

	s.Run(quick(s), "check").Exits(3).WritesNothing().Expect(revision, older, "unknown/NoBaseline")
	for range 2 {
		installed := s.Run(quick(s), "fix").Exits(0).RepairsNothing()
		assert.Contains(t, installed.Stdout, `"new": true`)
		installed.Expect(revision, newer, "ok/Healthy")
		installed.Expect(revision, older, "warning/SuspectedStale")
		s.Run(quick(s), "fix").Exits(0).WritesNothing().Expect(revision, older, "warning/SuspectedStale")
		s.Delete(&ledgerShards(t, s)[0])
	}
	assert.Zero(t, rollouts(s, older, newer))

	s.Run(quick(s), "fix", "--roll-suspects").Exits(0).Expect(revision, older, "fixed/SourceChanged")
	assert.Equal(t, 1, rollouts(s, older))
	assert.Zero(t, rollouts(s, newer))
}

func TestSecretOperatorRewritesTheSameData(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)

	for i := range 3 {
		s.NextSecond()
		secret := objects.Secret("db", objects.Data{"PASSWORD": "first"})
		secret.Annotations = map[string]string{"synced": strconv.Itoa(i)}
		if i == 2 {
			s.Delete(secret)
		}
		s.Apply(secret)
		s.Run(quick(s), "fix").Exits(0).WritesNothing().Expect(revision, shop, "ok/Healthy")
	}
	assert.Zero(t, rollouts(s, shop))
}

func TestOneDeployChangesTheImageAndTheSecret(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	shop := s.Deploy("shop", optIn, objects.EnvFromSecret("db"))
	baseline(s)

	s.NextSecond()
	setPassword(s, "second")
	s.NextSecond()
	s.Update(shop, func() { shop.Spec.Template.Spec.Containers[0].Image = "localhost/fixture-bare:test" })

	s.Run(quick(s), "fix").Exits(0).RepairsNothing()
	s.WaitRolledOut(shop)
	s.Run(quick(s), "fix").Exits(0).WritesNothing().Expect(revision, shop, "ok/Healthy")
	assert.Equal(t, 1, rollouts(s, shop))
}

func TestOnlyWhatOptedInIsRolled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	deploy := func(name string, tweaks ...objects.Tweak) *appsv1.Deployment {
		return s.Deploy(name, append(tweaks, objects.Hollow(), objects.EnvFromSecret("db"))...)
	}
	web := objects.Labeled("tier", "web")
	selected := deploy("selected", web)
	untouched := []*appsv1.Deployment{
		deploy("plain"),
		deploy("opted-out", web, objects.Annotated("driftmend.io/revisions", "false")),
		deploy("ignored", web, objects.Annotated("driftmend.io/ignore", "true")),
		deploy("reloads-itself", web, objects.Annotated("driftmend.io/ignore-sources", "secret/db")),
		deploy("reloaded", objects.Annotated("reloader.stakater.com/auto", "true")),
	}
	mistyped := deploy("mistyped", web, objects.Annotated("driftmend.io/extra-sources", "db"))
	config := quick(s) + "revisions: {selector: tier=web}"
	s.Run(config, "fix")
	setPassword(s, "second")

	fix := s.Run(config, "fix").Exits(1)

	fix.Expect(revision, selected, "fixed/SourceChanged")
	fix.Expect(revision, mistyped, "failed/InvalidAnnotation")
	assert.Len(t, fix.Landed(), 1)
	assert.Zero(t, rollouts(s, untouched...))
}

func TestCronJobUsesTheSecret(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	template := objects.Deployment("report", onDB()...)
	template.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := batchv1.JobSpec{Template: template.Spec.Template}
	s.Create(
		&batchv1.CronJob{
			ObjectMeta: template.ObjectMeta,
			Spec:       batchv1.CronJobSpec{Schedule: "0 0 29 2 *", JobTemplate: batchv1.JobTemplateSpec{Spec: job}},
		},
		&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "running", Annotations: template.Annotations}, Spec: job})
	setPassword(s, "second")

	fix := s.Run(quick(s), "fix").Exits(0)

	assert.Equal(t, []string{"patch deployments " + s.Namespace + "/" + shop.Name + " 200"}, fix.Landed().Strings())
	assert.Empty(t, fix.Requests.Where(func(e audit.Event) bool { return e.Group == "batch" && !e.SeeksInstallation() }))
}
