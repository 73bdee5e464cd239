// Package installation reads what the chart has installed in a cluster: the CronJob or
// the Deployment, whose pod template holds the config and the flags.
//
// It reads the template itself. A copy of the settings, such as an annotation, would go
// stale when someone patches the manifests, and runs would then keep to the wrong limits.
package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/parallel"
)

const (
	// selector matches what every release of the chart has put on both kinds.
	selector     = "app.kubernetes.io/name=driftmend"
	releaseLabel = "app.kubernetes.io/instance"
	// containerName tells our container from a sidecar that someone has added.
	containerName = "driftmend"
)

// Ref is NAMESPACE[/NAME]. The name is that of the object, or of its Helm release.
type Ref struct{ Namespace, Name string }

// ParseRef reads NAMESPACE[/NAME].
func ParseRef(text string) (Ref, error) {
	namespace, name, named := strings.Cut(text, "/")
	if named && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return Ref{}, fmt.Errorf("%q is not of the form NAMESPACE or NAMESPACE/NAME", text)
	}
	return Ref{Namespace: namespace, Name: name}, conf.ValidateNamespace(namespace)
}

// Installation is one CronJob or Deployment of the chart.
type Installation struct {
	Object    checks.Object
	release   string
	container corev1.Container
}

// Error means that the cluster answered, and holds no installation that can be used.
type Error struct{ Cause, Cure string }

func (e *Error) Error() string { return e.Cause + "; " + e.Cure }

// Find returns the one installation that ref names.
func Find(ctx context.Context, cluster checks.Cluster, ref Ref) (Installation, error) {
	all, err := list(ctx, cluster, ref.Namespace)
	found := slices.DeleteFunc(slices.Clone(all), func(i Installation) bool {
		return ref.Name != "" && ref.Name != i.Object.Name && ref.Name != i.release
	})
	// An object's own name goes before the name of another's release.
	if i := slices.IndexFunc(found, func(i Installation) bool { return i.Object.Name == ref.Name }); i >= 0 {
		found = found[i : i+1]
	}
	if len(found) == 1 {
		return found[0], nil
	}
	cause, cure := "has no installation named "+ref.Name, "choose one of "+refs(all)
	switch {
	case len(found) > 1:
		cause = fmt.Sprintf("has %d installations", len(found))
	case err != nil:
		return Installation{}, err
	case len(all) == 0:
		cause = "has no CronJob or Deployment of driftmend's chart"
		cure = "find its namespace with kubectl get cronjobs,deployments -A -l " + selector +
			"; a release with mode: none has neither, and needs --config"
	}
	return Installation{}, &Error{Cause: "the namespace " + ref.Namespace + " " + cause, Cure: cure}
}

func refs(all []Installation) string {
	texts := make([]string, len(all))
	for i, each := range all {
		texts[i] = each.Ref()
	}
	return strings.Join(texts, ", ")
}

// Ref returns the value of --installed that names it.
func (i Installation) Ref() string { return i.Object.Namespace + "/" + i.Object.Name }

// list returns the installations in a namespace, or in all. If one kind cannot be listed,
// it returns those of the other with the error.
func list(ctx context.Context, cluster checks.Cluster, namespace string) ([]Installation, error) {
	var (
		scheduled, watching       []Installation
		scheduledErr, watchingErr error
	)
	parallel.Do(func() {
		query := checks.Query{Kind: checks.CronJob, Namespace: namespace, Labels: selector}
		scheduledErr = checks.List(ctx, cluster, query, func(job *batchv1.CronJob) {
			scheduled = append(scheduled, inPod(checks.CronJob, job, job.Spec.JobTemplate.Spec.Template.Spec)...)
		})
	}, func() {
		query := checks.Query{Kind: checks.Deployment, Namespace: namespace, Labels: selector}
		watchingErr = checks.List(ctx, cluster, query, func(deployment *appsv1.Deployment) {
			watching = append(watching, inPod(checks.Deployment, deployment, deployment.Spec.Template.Spec)...)
		})
	})
	return slices.Concat(scheduled, watching), cmp.Or(scheduledErr, watchingErr)
}

// inPod returns one installation, or none if the pod lacks our container.
func inPod(kind checks.Kind, owner metav1.Object, pod corev1.PodSpec) []Installation {
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	if i < 0 {
		return nil
	}
	return []Installation{{
		Object:  checks.Object{Kind: kind, Namespace: owner.GetNamespace(), Name: owner.GetName()},
		release: owner.GetLabels()[releaseLabel], container: *pod.Containers[i].DeepCopy(),
	}}
}

// Unusable returns the finding for an error of this package, or of a request.
func Unusable(finding checks.Finding, err error) checks.Finding {
	if unusable, ok := errors.AsType[*Error](err); ok {
		return finding.With(checks.Unknown, ReasonNoInstallation, unusable.Cause).WithHint(unusable.Cure)
	}
	finding = finding.Unobserved(err)
	request, ok := errors.AsType[*checks.RequestError](err)
	if !ok || !request.Denied() {
		return finding
	}
	if kind := request.Access.Object.Kind; kind == checks.CronJob || kind == checks.Deployment {
		// The usual hint points to driftmend rbac, which does not print this rule.
		return finding.WithHint("grant " + request.Access.Rule() + ", or give the installation's config with --config")
	}
	return finding
}
