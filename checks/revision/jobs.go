package revision

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// ReloadedJobs returns a finding for each CronJob and unfinished Job of a namespace, or of
// all, that has opted in to Reloader. Reloader starts those anew, which driftmend never does.
func ReloadedJobs(ctx context.Context, cluster checks.Cluster, namespace string) (findings []checks.Finding) {
	add := func(
		kind checks.Kind, meta metav1.ObjectMeta, template corev1.PodTemplateSpec,
		verdict func(checks.Finding) checks.Finding,
	) {
		object := checks.Object{Kind: kind, Namespace: meta.Namespace, Name: meta.Name}
		asWorkload := &apps.Workload{
			Object: object, Annotations: meta.Annotations, Template: apps.Template{Annotations: template.Annotations},
		}
		if (UsesReloader(asWorkload) || OptedIn(asWorkload)) && !checks.Ignored(meta.Annotations) {
			findings = append(findings, verdict(checks.Finding{Object: object, UID: meta.UID}))
		}
	}
	note := func(kind checks.Kind, err error) {
		if apierrors.IsForbidden(err) {
			findings = append(findings, notLookedAt(kind, err))
		} else if err != nil {
			findings = append(findings, checks.Finding{Object: checks.Object{Kind: kind, Namespace: namespace}}.Unobserved(err))
		}
	}

	cronJobs := checks.Query{Kind: checks.CronJob, Namespace: namespace}
	note(checks.CronJob, checks.List(ctx, cluster, cronJobs, func(job *batchv1.CronJob) {
		add(checks.CronJob, job.ObjectMeta, job.Spec.JobTemplate.Spec.Template, func(f checks.Finding) checks.Finding {
			return f.With(checks.Skipped, checks.ReasonNotApplicable,
				"no Job is started when a source changes, as Reloader would; its next Job reads the new values")
		})
	}))
	// The selector spares most of the Jobs that have finished.
	unfinished := checks.Query{Kind: checks.Job, Namespace: namespace, Fields: "status.successful=0"}
	note(checks.Job, checks.List(ctx, cluster, unfinished, func(job *batchv1.Job) {
		if job.Status.Active == 0 || metav1.GetControllerOfNoCopy(job) != nil {
			return
		}
		add(checks.Job, job.ObjectMeta, job.Spec.Template, func(f checks.Finding) checks.Finding {
			message := "it is not made anew when a source changes, as Reloader would, and runs on with the old values"
			return f.With(checks.Warning, ReasonNotCarriedOver, message).
				WithHint("delete it and create it again if it needs the new ones")
		})
	}))
	return findings
}
