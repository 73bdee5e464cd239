package fallback

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// A redirect is stored as a Secret with no data in the state namespace, and charts/driftmend/templates/fallback.yaml
// reads it. The API server keeps a cache of Secrets anyway. For any other kind it would start one, and stop that for
// good when the policy is deleted, so that a policy which is installed again would go by old parameters.
const (
	// The label is the ledger's, so that deleting the ledger ends every redirect.
	redirectLabel, redirectValue = checks.AnnotationPrefix + "ledger", "redirect"

	namespaceAnnotation = checks.AnnotationPrefix + "namespace"
	// sourceAnnotation is KIND/NAME. The policy adds the suffix itself, so no redirect can name another object.
	sourceAnnotation = checks.AnnotationPrefix + "source"
	// workloadsAnnotation is a list of KIND/NAME, with a comma before and after each.
	workloadsAnnotation = checks.AnnotationPrefix + "workloads"

	// bindingLabel is on the policy's binding, and holds the namespace from which that takes its parameters.
	bindingLabel = checks.AnnotationPrefix + "redirects-in"

	// propagation is how long the API servers get to learn of a redirect, or of its end.
	propagation = time.Second
	// maxRedirects is how many one namespace may have, since the creation of any pod looks at each.
	maxRedirects = 16
)

// Redirect has the new pods of some workloads get the copy of a source. The zero value is none.
type Redirect struct {
	workloads, resourceVersion string
	written                    time.Time
}

func entry(object checks.Object) string { return string(object.Kind) + "/" + object.Name }

func listOf(workloads []checks.Object) string {
	if len(workloads) == 0 {
		return ""
	}
	entries := make([]string, len(workloads))
	for i, workload := range workloads {
		entries[i] = entry(workload)
	}
	slices.Sort(entries)
	return "," + strings.Join(entries, ",") + ","
}

// Covers reports whether the new pods of a workload are redirected.
func (r Redirect) Covers(workload checks.Object) bool {
	return strings.Contains(r.workloads, ","+entry(workload)+",")
}

// CameAfter reports whether a pod may have been created before the API servers knew of the redirect. If a later one
// is not on the copy, the policy does not work, and evicting that pod would not help.
func (r Redirect) CameAfter(pod *apps.Pod) bool {
	return !pod.Created.After(r.written.Add(propagation))
}

// RedirectOf names the Secret that holds a source's redirect.
func (o Options) RedirectOf(original checks.Object) checks.Object {
	sum := sha256.Sum256([]byte(original.String()))
	name := fmt.Sprintf("driftmend-redirect-%x", sum[:12])
	return checks.Object{Kind: checks.Secret, Namespace: o.StateNamespace, Name: name}
}

func (o *Observer) readRedirects(ctx context.Context) (map[checks.Object]Redirect, error) {
	all := map[checks.Object]Redirect{}
	query := checks.Query{Kind: checks.Secret, Namespace: o.StateNamespace, Labels: redirectLabel + "=" + redirectValue}
	return all, checks.List(ctx, o.cluster, query, func(secret *corev1.Secret) {
		kind, name, _ := strings.Cut(secret.Annotations[sourceAnnotation], "/")
		original := checks.Object{Kind: checks.Kind(kind), Namespace: secret.Annotations[namespaceAnnotation], Name: name}
		if o.RedirectOf(original).Name == secret.Name {
			all[original] = Redirect{
				workloads: secret.Annotations[workloadsAnnotation], resourceVersion: secret.ResourceVersion,
				written: source.WriteTime(&secret.ObjectMeta),
			}
		}
	})
}

func (o Options) putRedirect(original checks.Object, was Redirect, workloads []checks.Object) checks.Repair {
	object := o.RedirectOf(original)
	content := func() runtime.Object {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: object.Namespace, Name: object.Name, Labels: map[string]string{redirectLabel: redirectValue},
			Annotations: map[string]string{
				namespaceAnnotation: original.Namespace, sourceAnnotation: entry(original), workloadsAnnotation: listOf(workloads),
			},
		}}
	}
	return checks.Repair{
		Name:   "redirect new pods",
		Action: checks.Put{Object: object, ResourceVersion: was.resourceVersion, Content: content, Pause: propagation},
	}
}

func (o Options) deleteRedirect(original checks.Object, was Redirect) checks.Repair {
	return checks.Repair{
		Name:   "end the redirect",
		Action: checks.Delete{Object: o.RedirectOf(original), ResourceVersion: was.resourceVersion, Pause: propagation},
	}
}

// findPolicy reports whether a policy reads the redirects. Its API is v1 from Kubernetes 1.36, and v1beta1 before.
func (o *Observer) findPolicy(ctx context.Context) (installed bool, err error) {
	for _, version := range []string{"v1", "v1beta1"} {
		query := checks.Query{Kind: checks.PolicyBinding, Version: version, Labels: bindingLabel + "=" + o.StateNamespace}
		if err := o.cluster.List(ctx, query, func(runtime.Object) { installed = true }); !apierrors.IsNotFound(err) {
			return installed, err
		}
	}
	return false, nil
}

// PolicyFindings returns one finding if the fallback is enabled, and cannot work for any source.
func (o *Observer) PolicyFindings() []checks.Finding {
	if !o.Enabled {
		return nil
	}
	finding := checks.Finding{Object: checks.Object{Kind: checks.PolicyBinding}}
	switch installed, err := o.policy(); {
	case apierrors.IsForbidden(err):
		message := "restarts.fallback does nothing, since its admission policy may not be looked for"
		finding = finding.With(checks.Warning, checks.ReasonForbidden, message).WithHint(finding.Unobserved(err).Hint)
	case err != nil:
		finding = finding.Unobserved(err)
	case installed:
		return nil
	default:
		message := "restarts.fallback protects no source and keeps no copy, since the cluster lacks its admission policy"
		finding = finding.With(checks.Warning, ReasonNoPolicy, message).
			WithHint("upgrade the chart on a cluster that has MutatingAdmissionPolicy, as Kubernetes does from 1.36")
	}
	return []checks.Finding{finding}
}
