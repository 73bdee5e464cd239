package workloads

import (
	"testing"

	"github.com/stretchr/testify/assert"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestOptInOnThePodTemplate(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	onTemplate := func(w *objects.Workload) {
		w.Template.Annotations = map[string]string{"driftmend.io/revisions": "true"}
	}
	web := s.Deploy("web", objects.Hollow(), onDB, onTemplate)
	overruled := s.Deploy("overruled", objects.Hollow(), onDB, onTemplate,
		objects.Annotated("driftmend.io/revisions", "false"))
	baseline(s, limits(s, ""))

	setPassword(s, "second")
	fix := s.Run(limits(s, ""), "fix").Exits(0)

	fix.Expect(revision, web, fixed)
	assert.Empty(t, fix.Findings(revision, overruled))
}

func TestMisspeltAnnotations(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	typo := s.Deploy("typo", objects.Hollow(), objects.Annotated("driftmend.io/revision", "true"))
	second := s.Deploy("second", objects.Hollow(), optIn, objects.Annotated("driftmend.io/ignore-source", "secret/db"))
	invalid := s.Deploy("invalid", objects.Hollow(), optIn, objects.Annotated("driftmend.io/restart-by", "eviction"))

	check := s.Run(limits(s, ""), "check").Exits(1)

	assert.Equal(t, "did you mean driftmend.io/revisions?", check.Expect(revision, typo, "warning/UnknownAnnotation").Hint)
	assert.Equal(t, "did you mean driftmend.io/ignore-sources?", check.PartFinding(revision, second, "annotations").Hint)
	assert.Equal(t, "ok", check.PartFinding(revision, second, "").Status)
	check.Expect(revision, invalid, "failed/InvalidAnnotation")
}

func TestWhatDoesNotCarryOverFromReloader(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	auto := objects.Annotated("reloader.stakater.com/auto", "true")
	slow := s.Deploy("slow", objects.Hollow(), auto,
		objects.Annotated("deployment.reloader.stakater.com/pause-period", "5m"))
	like := objects.Deployment("batch", objects.Hollow(), auto)
	like.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{ObjectMeta: like.ObjectMeta, Spec: batchv1.JobSpec{Template: like.Spec.Template}}
	nightly := &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "nightly", Annotations: like.Annotations},
		Spec:       batchv1.CronJobSpec{Schedule: "@yearly", JobTemplate: batchv1.JobTemplateSpec{Spec: job.Spec}},
	}
	s.Create(nightly, job)
	s.Eventually("the Job runs", func() bool {
		s.Get(job)
		return job.Status.Active > 0
	})
	config := limits(s, "") + "compat: {reloader: true}"

	check := s.RunWith(s.LeastPrivileged(config), config, "check").Exits(0)

	assert.Contains(t, check.PartFinding(revision, slow, "reloader").Hint, "pause-period")
	check.Expect(revision, nightly, "skipped/NotApplicable")
	check.Expect(revision, job, "warning/NotCarriedOver")
	starter := s.Run("", "init", "-n", s.Namespace).Exits(0).Stdout
	lines := []string{
		"Deployment " + s.Namespace + "/slow: its pause-period", "CronJob " + s.Namespace + "/nightly: ",
		"Job " + s.Namespace + "/batch: ",
	}
	for _, line := range lines {
		assert.Contains(t, starter, "##   "+line)
	}
}
