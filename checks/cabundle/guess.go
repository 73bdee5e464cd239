package cabundle

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/prose"
)

// guess is the likely source of a backend's certificate. It is only ever
// suggested: a pod's mounts must not decide what the API server trusts.
type guess struct {
	// Bundle has no Target, and no source unless fix would accept it.
	Bundle
	basis string
}

// guessKey holds the bundle too, since that may be the only place that has the CA.
type guessKey struct {
	service backend.Service
	bundle  string
}

// guess follows the Service to a pod, and the pod to the Secrets that it mounts.
func (ad *adviser) guess(ctx context.Context, e holder.Entry) guess {
	return ad.guesses.Value(guessKey{e.Service, string(e.Bundle)}, func() guess {
		pod, err := ad.backends.AnyPod(ctx, e.Service)
		if b := ad.backends.Backend(ctx, e.Service); len(b.Ready) == 0 {
			err = errors.Join(b.Unreachable...)
		}
		switch {
		case err != nil:
			return guess{basis: "the Secret could not be looked for: " + err.Error()}
		case pod == nil:
			return guess{basis: "no pod was found to take the Secret's name from"}
		}
		if g, unrenewed := ad.guessUnrenewed(ctx, pod, e); unrenewed {
			return g
		}
		g := ad.guessFromPod(ctx, pod, e.Service)
		if g.Secret != nil {
			stale := ad.authorities.authority(ctx, g.Bundle, e.Service).staleAmong(ad.backends.Backend(ctx, e.Service).Seen)
			if len(stale) > 0 {
				g.RestartStale, g.basis = true, fmt.Sprintf("%s; an older one is served by %s", g.basis, stale)
			}
		}
		return g
	})
}

// guessUnrenewed looks for a serving Secret that nothing renews: its certificate is
// of no use or near its end, or it is from a tool that only ever makes one.
func (ad *adviser) guessUnrenewed(ctx context.Context, pod *corev1.Pod, e holder.Entry) (guess, bool) {
	now, served := time.Now(), ad.backends.Backend(ctx, e.Service).Seen
	for _, object := range mounted(pod, checks.Secret) {
		secret, err := ad.source(ctx, object)
		keys, tooCostly := parseKeys(secret.Data)
		chain, key := keys.leafFor(e.Service.Host())
		if cmp.Or(err, tooCostly) != nil || chain == nil || !names(chain, e.Service.Host()) && !serves(served, chain) {
			continue
		}
		bundle, possible := ad.issueEntry(ctx, object, e.Service)
		mounts := "pod " + pod.Name + " mounts " + object.String()
		signers := chain.Signers(slices.Concat(keys.all(), certs.Parse(e.Bundle)))
		ending := signers.Where(func(cert *x509.Certificate) bool { return certs.NearItsEnd(cert, now) })
		switch flaw, _ := diagnosis.OfChain(signers, signers[len(signers)-1:], e.Service.Host(), now); {
		case len(ending) > 0:
			basis := fmt.Sprintf("%s, and nothing has renewed %s, which is valid until %s",
				mounts, certs.Name(ending[0]), prose.Time(ending[0].NotAfter))
			return guess{bundle, basis}, possible
		case flaw.Cause != "":
			return guess{bundle, mounts + ", and " + flaw.Cause}, possible
		case key == layouts[KeysCertgen].Cert || secret.DataWriter == "helm":
			return guess{bundle, mounts + ", which Helm or certgen made, and neither renews"}, possible
		}
		break
	}
	return guess{}, false
}

// issueEntry returns the entry, less its target, under which driftmend would renew
// a Secret. That is not possible if something else keeps it, or it has other keys.
func (ad *adviser) issueEntry(ctx context.Context, object checks.Object, s backend.Service) (b Bundle, possible bool) {
	secret, err := ad.source(ctx, object)
	if err != nil || secret.Immutable || keeperOf(secret.Annotations, secret.Owners) != "" ||
		object.Namespace != s.Namespace {
		return b, false
	}
	_, key := leafIn(secret.Data, s.Host())
	for name, layout := range layouts {
		if key == layout.Cert && strayPrivateKey(secret.Data, layout.CertificateKeys) == "" {
			issue := &Issue{Adopt: true, Keys: name, Services: []string{s.Name}}
			return Bundle{Secret: new(conf.SecretRef(object)), RestartStale: true, Issue: issue}, true
		}
	}
	return b, false
}

func (ad *adviser) guessFromPod(ctx context.Context, pod *corev1.Pod, s backend.Service) guess {
	b := ad.backends.Backend(ctx, s)
	mounts := "pod " + pod.Name + " mounts "
	var onlyCA, doubt guess
	for _, secret := range mounted(pod, checks.Secret) {
		bundle := Bundle{Secret: new(conf.SecretRef(secret))}
		switch a := ad.authorities.authority(ctx, bundle, s); {
		case a.unread != nil:
			doubt = cmp.Or(doubt, guess{basis: mounts + secret.String() + ", which could not be read: " + a.unread.Message})
		case a.fault != nil && a.fault.reason == ReasonSourceExpired:
			doubt = cmp.Or(doubt, guess{basis: mounts + a.fault.message})
		case a.leaf == nil && a.fault == nil && signedAll(a, b):
			onlyCA = cmp.Or(onlyCA, guess{bundle, mounts + "it, and its CA signed what is served"})
		case a.leaf == nil:
		case !a.speaksFor(s):
			if serves(b.Seen, a.leaf) {
				return guess{
					basis: "pod " + pod.Name + " serves the certificate in " + secret.String() +
						", which does not name " + s.Host() + "; have it issued for that name",
				}
			}
		case a.fault == nil:
			return guess{bundle, mounts + "it, and its certificate names the Service"}
		default:
			for _, ca := range likelyCAs(pod, secret, s) {
				bundle.CA = new(conf.CARef(ca))
				if with := ad.authorities.authority(ctx, bundle, s); with.unread == nil && with.fault == nil {
					return guess{bundle, mounts + "the Secret, whose certificate names the Service and was signed by that CA"}
				}
			}
			return guess{
				basis: mounts + secret.String() + ", which lacks its CA; find the CA " + certs.Issuer(a.leaf[0]) +
					", and list secret: " + bundle.Secret.String() + " with ca: NAMESPACE/secret/NAME",
			}
		}
	}
	return cmp.Or(onlyCA, doubt, guessServedBy(pod, b))
}

// signedAll reports whether the authority's CA verifies every endpoint.
func signedAll(a authority, b backend.Backend) bool {
	e := evaluate(nil, b, time.Now())
	return b.Complete() && len(b.Rejected(e.anchorsFrom(a.material), e.now)) == 0
}

// likelyCAs returns where the CA of a serving Secret tends to be kept. driftmend
// lists no Secrets, so beyond the pod's mounts it can only try the usual names.
func likelyCAs(pod *corev1.Pod, serving checks.Object, s backend.Service) []checks.Object {
	candidates := slices.Concat(mounted(pod, checks.Secret), mounted(pod, checks.ConfigMap))
	stems := []string{serving.Name}
	for i := strings.LastIndex(serving.Name, "-"); i > 0; i = strings.LastIndex(serving.Name[:i], "-") {
		stems = append(stems, serving.Name[:i])
	}
	for _, stem := range append(stems, s.Name) {
		for _, suffix := range []string{"-ca", "-root-ca", "-ca-secret"} {
			if name := stem + suffix; isName(name) {
				candidates = append(candidates, serving.Sibling(checks.Secret, name))
			}
		}
	}
	return append(candidates, serving.Sibling(checks.Secret, "ca"))
}

// guessServedBy proposes servedBy only for pods that send their own root. For any
// other it would pin a leaf, and the next renewal would break the bundle.
func guessServedBy(pod *corev1.Pod, b backend.Backend) guess {
	none := "pod " + pod.Name + " mounts no serving Secret"
	workload, owned := apps.LikelyWorkload(pod)
	rootless := b.Seen.Where(func(h backend.Handshake) bool { return !certs.SelfSigned(h.Chain[len(h.Chain)-1]) })
	switch invalid := b.InvalidChain(b.Seen, nil, time.Now()); {
	case invalid != nil:
		return guess{basis: none + ", and no bundle would do: " + invalid.Message}
	case !owned:
		return guess{basis: none}
	case len(b.Seen) == 0:
		return guess{basis: none + ", and what it serves could not be seen"}
	case len(rootless) > 0:
		return guess{
			basis: none + ", and does not send its CA " + certs.Issuer(rootless[0].Chain[0]) +
				"; find the Secret that holds that CA",
		}
	}
	return guess{
		Bundle{ServedBy: new(conf.WorkloadRef(workload))}, none + "; servedBy trusts whatever its workload serves",
	}
}
