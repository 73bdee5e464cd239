package cabundle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
)

const (
	defaultValidity = 365 * 24 * time.Hour
	// shortestValidity leaves a renewal twenty minutes: time for the next scheduled
	// run, for the kubelet to refresh a mount, and for a rollout.
	shortestValidity = time.Hour
)

// Issue has driftmend make and renew the certificate in a serving Secret.
type Issue struct {
	// Validity is how long a certificate lasts: 365d by default, and at least 1h. It is renewed when a third is left.
	Validity *time.Duration `json:"validity,omitempty"`
	// Keys is tls, the default, for ca.crt, tls.crt and tls.key, or certgen for ca, cert and key.
	Keys KeyLayout `json:"keys,omitempty"`
	// Adopt takes over a Secret that driftmend did not make. Its certificate stays until it is due.
	Adopt bool `json:"adopt,omitempty"`
	// Services are named in the certificate even while no target calls them. They are in the Secret's namespace.
	Services []string `json:"services,omitempty"`
}

// KeyLayout says under which keys a Secret holds its certificate.
type KeyLayout string

// The layouts.
const (
	KeysTLS     KeyLayout = "tls"
	KeysCertgen KeyLayout = "certgen"
)

// UnmarshalText checks the name.
func (l *KeyLayout) UnmarshalText(text []byte) error {
	if _, known := layouts[KeyLayout(text)]; !known {
		return fmt.Errorf("%.60q is not %s or %s", text, KeysTLS, KeysCertgen)
	}
	*l = KeyLayout(text)
	return nil
}

var layouts = map[KeyLayout]struct {
	checks.CertificateKeys
	secretType corev1.SecretType
}{
	KeysTLS: {
		checks.CertificateKeys{CA: "ca.crt", Cert: corev1.TLSCertKey, Key: corev1.TLSPrivateKeyKey}, corev1.SecretTypeTLS,
	},
	KeysCertgen: {checks.CertificateKeys{CA: "ca", Cert: "cert", Key: "key"}, corev1.SecretTypeOpaque},
}

func (i Issue) validity() time.Duration { return ptr.Deref(i.Validity, defaultValidity) }

func (i Issue) layout() KeyLayout { return cmp.Or(i.Keys, KeysTLS) }

func (i Issue) keys() checks.CertificateKeys { return layouts[i.layout()].CertificateKeys }

// Validate implements conf.Validator.
func (i Issue) Validate() (problems []conf.Problem) {
	if i.validity() < shortestValidity {
		problems = append(problems, conf.Problem{Key: "validity", Message: fmt.Sprintf(
			"%s is too short: a renewal must finish in the last third of it, so it must be at least 1h", i.validity())})
	}
	for _, name := range i.Services {
		if len(validation.IsDNS1123Label(name)) > 0 {
			problems = append(problems, conf.Problem{
				Key:     "services",
				Message: fmt.Sprintf("%.80q is not a Service's name: write it with no namespace and no dots", name),
			})
		}
	}
	return problems
}

// ValidateIssuing returns the faults that no single entry shows. rollout is the
// longest that restartStale may take to replace a workload's pods.
func ValidateIssuing(bundles []Bundle, rollout time.Duration) (faults []string) {
	// An entry that is wrong in itself has had its error, and may have no source.
	bundles = slices.DeleteFunc(slices.Clone(bundles), func(b Bundle) bool { return len(b.Validate()) > 0 })
	issues := issuesBySecret(bundles)
	for _, b := range bundles {
		if b.CA != nil && issues[checks.Object(*b.CA)] != nil {
			faults = append(faults, fmt.Sprintf("%s has an issued Secret under ca: "+
				"name %s under secret, so that a renewal waits for this bundle too", b.Target, conf.SecretRef(*b.CA)))
		}
		issue := issues[b.source()]
		if issue == nil || b.Secret == nil {
			continue
		}
		needed := 3 * (apps.KubeletRefresh + rollout)
		switch {
		case b.CA != nil || b.Key != "":
			faults = append(faults, fmt.Sprintf("%s cannot have ca or key: %s is issued, with its own CA", b.Target, b.source()))
		case b.Issue != nil &&
			(b.Issue.validity() != issue.validity() || b.Issue.layout() != issue.layout() || b.Issue.Adopt != issue.Adopt):
			faults = append(faults, fmt.Sprintf("the entries of %s differ in issue: "+
				"make validity, keys and adopt agree, or write issue on one of them", b.source()))
		case len(issue.Services) == 0 && sharesTarget(b, bundles):
			faults = append(faults,
				fmt.Sprintf("%s has several sources, so issue.services must say which Services use %s", b.Target, b.source()))
		case b.RestartStale && issue.validity() < needed:
			faults = append(faults,
				fmt.Sprintf("the issue.validity of %s is too short for restarts.settle and restarts.deadline: "+
					"a renewal must finish in the last third of it, so it must be at least %s", b.source(), needed))
		}
	}
	users := map[checks.Object]checks.Object{}
	for secret, issue := range issues {
		for _, name := range issue.Services {
			service := secret.Sibling(checks.Service, name)
			if users[service] = cmp.Or(users[service], secret); users[service] != secret {
				faults = append(faults, service.String()+" is under issue.services of two Secrets, and can serve only one")
			}
		}
	}
	slices.Sort(faults)
	return slices.Compact(faults)
}

// sharesTarget reports whether an entry's target is also listed with another source.
func sharesTarget(b Bundle, bundles []Bundle) bool {
	return slices.ContainsFunc(bundles, func(other Bundle) bool {
		return other.Target == b.Target && other.source() != b.source()
	})
}

// issuesBySecret returns the first issue of each Secret, with the Services of all.
func issuesBySecret(bundles []Bundle) map[checks.Object]*Issue {
	issues := map[checks.Object]*Issue{}
	for _, b := range bundles {
		switch {
		case b.Issue == nil || b.Secret == nil:
		case issues[b.source()] == nil:
			issues[b.source()] = new(*b.Issue)
		default:
			issues[b.source()].Services = slices.Concat(issues[b.source()].Services, b.Issue.Services)
		}
	}
	return issues
}

// withSharedIssues gives every entry the issue of its Secret. A renewal that left
// one of the Secret's targets out would break it.
func withSharedIssues(bundles []Bundle) []Bundle {
	issues, shared := issuesBySecret(bundles), slices.Clone(bundles)
	for i, b := range shared {
		if shared[i].Issue = nil; b.Secret != nil {
			shared[i].Issue = issues[b.source()]
		}
	}
	return shared
}
