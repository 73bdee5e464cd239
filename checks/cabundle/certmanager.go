package cabundle

import (
	"cmp"
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/prose"
)

const (
	allowInjection  = "cert-manager.io/allow-direct-injection"
	certificateName = "cert-manager.io/certificate-name"
)

func asksForInjection(annotations map[string]string) bool {
	return annotations[holder.InjectFromCertificate] != "" || annotations[holder.InjectFromSecret] != ""
}

// injection turns cert-manager's annotations into a config entry. As with
// cainjector, the Secret must consent: whoever can annotate a holder must not be
// able to point it at any Secret.
func (as *authorities) injection(
	ctx context.Context, whole checks.Finding, annotations map[string]string,
) (Bundle, *checks.Finding) {
	refuse := func(refusal checks.Finding) (Bundle, *checks.Finding) { return Bundle{}, &refusal }
	// With both annotations, cainjector takes the Secret.
	var ref conf.SecretRef
	annotation := cmp.Or(annotations[holder.InjectFromSecret], annotations[holder.InjectFromCertificate])
	err := ref.UnmarshalText([]byte(annotation))
	if err != nil {
		return refuse(whole.With(checks.Failed, checks.ReasonSourceInvalid,
			"its cert-manager annotation cannot be read: "+err.Error()))
	}
	if !as.env.Scope.Searches(ref.Namespace) {
		return refuse(whole.With(checks.Skipped, checks.ReasonNotApplicable,
			"its source "+ref.String()+" is outside the namespaces in scope"))
	}
	consentKey, consent := allowInjection, "true"
	if annotations[holder.InjectFromSecret] == "" {
		object := checks.Object(ref).Sibling(checks.Certificate, ref.Name)
		certificate, err := checks.Get[unstructured.Unstructured](ctx, as.env.Cluster, object)
		if apierrors.IsNotFound(err) {
			return refuse(whole.Unread(object, err, false).WithHint(hintAnnotation))
		}
		if err != nil {
			return refuse(whole.Unobserved(err))
		}
		name, found, err := unstructured.NestedString(certificate.Object, "spec", "secretName")
		if err != nil || !found || name == "" {
			return refuse(whole.With(checks.Failed, checks.ReasonSourceInvalid, object.String()+" has no spec.secretName"))
		}
		consentKey, consent, ref.Name = certificateName, object.Name, name
	}
	// The verdict is a refusal until the Secret's annotation allows injection, so a change of the Secret
	// must have the holder observed again.
	whole.DependsOn = []checks.Object{checks.Object(ref)}
	secret, err := as.source(ctx, checks.Object(ref))
	if err != nil {
		return refuse(whole.Unobserved(err))
	}
	if secret.Exists && secret.Annotations[consentKey] != consent {
		return refuse(whole.With(checks.Failed, ReasonNoConsent, secret.Object.String()+" does not consent to injection").
			WithHint(fmt.Sprintf("annotate it %s: %q", consentKey, consent)))
	}
	return Bundle{Secret: &ref}, nil
}

// adviseOnInjection follows a holder's annotation, and reports whether it leads to a CA that would repair the bundle.
func (ad *adviser) adviseOnInjection(
	ctx context.Context, h holder.Holder, e holder.Entry,
) (advice string, repairable bool) {
	bundle, refusal := ad.authorities.injection(ctx, checks.Finding{}, h.Annotations)
	if refusal == nil {
		switch a := ad.authorities.authority(ctx, bundle, e.Service); {
		case a.unread != nil:
			refusal = a.unread
		case a.fault != nil:
			refusal = &checks.Finding{Status: checks.Failed, Message: a.fault.message, Hint: hintAnnotation}
		case !a.speaksFor(e.Service):
			refusal = &checks.Finding{
				Status: checks.Failed, Message: a.source().String() + " is not for " + e.Service.Host(), Hint: hintAnnotation,
			}
		case len(a.staleAmong(ad.backends.Backend(ctx, e.Service).Rejected(certs.Parse(e.Bundle), time.Now()))) > 0 &&
			evaluate(e.Bundle, backend.Backend{Service: e.Service}, time.Now()).trusts(a.material):
			return "cainjector has done its part: restart the pods, " +
				"which serve an older certificate than the one in " + a.source().String(), true
		default:
			return h.Writer.Advice + "; with compat: {certManager: true}, fix repairs it from the same Secret", true
		}
	}
	if refusal.Status != checks.Failed {
		return prose.Clauses(h.Writer.Advice, "its annotation could not be followed: "+refusal.Message), false
	}
	problem := "cainjector has nothing good to inject, since " + refusal.Message
	return prose.Clauses(problem, cmp.Or(refusal.Hint, hintAnnotation)), false
}

const hintAnnotation = "point the annotation at the Certificate or Secret of this backend, as NAMESPACE/NAME, " +
	"and see that cert-manager has issued it"
