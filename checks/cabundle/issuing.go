package cabundle

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// issued is the verdict on a Secret under issue.
type issued struct {
	finding checks.Finding
	// issuance is nil if the Secret could not be read, or may not be written. Its
	// targets are then judged like those of any other Secret.
	issuance *issuance
}

// judgeIssuedSecrets delivers a finding for each Secret under issue. It does not go
// by the targets that were found, since on a first install there is none.
func (as *authorities) judgeIssuedSecrets(ctx context.Context, deliver func(checks.Result)) {
	var tasks []func()
	for secret := range issuesBySecret(as.Bundles) {
		if as.env.Scope.Allows(secret.Namespace) && as.env.Scope.Wants(secret) {
			tasks = append(tasks, func() { deliver(checks.Result{Findings: []checks.Finding{as.issued(ctx, secret).finding}}) })
		}
	}
	parallel.Do(tasks...)
}

func (as *authorities) issued(ctx context.Context, secret checks.Object) issued {
	return as.issuances.Value(secret, func() issued { return as.readIssued(ctx, secret) })
}

// issuanceOf returns nil unless driftmend keeps the entry's Secret.
func (as *authorities) issuanceOf(ctx context.Context, b Bundle) *issuance {
	if b.Issue == nil {
		return nil
	}
	return as.issued(ctx, b.source()).issuance
}

// readIssued reads the holders, then the Secret, and then what is served.
func (as *authorities) readIssued(ctx context.Context, object checks.Object) issued {
	bundles := slices.DeleteFunc(slices.Clone(as.Bundles), func(b Bundle) bool {
		return b.Issue == nil || b.source() != object
	})
	// Runs that create the Secret at the same time must all patch the same holder first, so that every run
	// but one gets a conflict and stops.
	slices.SortFunc(bundles, func(a, b Bundle) int { return checks.Object(a.Target).Compare(checks.Object(b.Target)) })
	finding := checks.Finding{Object: object}
	for _, b := range bundles {
		finding.DependsOn = append(finding.DependsOn, checks.Object(b.Target))
	}
	i := issuance{Issue: *bundles[0].Issue, object: object}
	holders, called, unread := as.readTargets(ctx, &i, bundles)

	secret, err := checks.Get[corev1.Secret](ctx, as.env.Cluster, object)
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return issued{finding: finding.Unobserved(err)}
	case checks.Ignored(secret.Annotations):
		return issued{finding: finding.Ignoring(object, secret.Annotations)}
	default:
		if refusal := i.refusal(secret); refusal != nil {
			return issued{finding: finding.With(checks.Failed, refusal.reason, refusal.message).WithHint(refusal.hint)}
		}
		i.secret = secret
	}
	i.hosts = as.hostsOf(ctx, i, called)
	for _, h := range holders {
		i.addEntries(h)
	}
	i.entries = parallel.Map(i.entries, func(e issuedEntry) issuedEntry {
		e.backend = as.backends.Backend(ctx, e.Service)
		return e
	})
	if refusal := as.refusalByPods(ctx, i); refusal != nil {
		return issued{finding: finding.With(checks.Failed, refusal.reason, refusal.message).WithHint(refusal.hint)}
	}
	i.now = time.Now()
	for _, h := range holders {
		i.noteURLs(h)
	}
	complete := i.withCertificates()
	if unread == nil && complete.due() != nil && len(i.hosts) > 0 {
		unread = as.findUnlisted(ctx, complete, holders)
	}

	// When another run changes the certificate, this has the targets looked at again.
	finding.Inputs = []checks.Input{{Source: object, Version: "none"}}
	if leaf := complete.live.leaf; leaf != nil {
		finding.Inputs[0].Version = certs.Fingerprint(leaf[0])
	}
	if unread != nil {
		return issued{finding.Unobserved(unread), complete}
	}
	return issued{complete.judgeSecret(finding), complete}
}

// refusalByPods is for a Secret that is gone, so that only its pods still say which keys it had.
func (as *authorities) refusalByPods(ctx context.Context, i issuance) *sourceFault {
	if i.secret != nil {
		return nil
	}
	for _, e := range i.entries {
		// A pod that cannot be read is no reason to leave it without a Secret.
		if pod, err := as.backends.AnyPod(ctx, e.Service); err == nil && pod != nil {
			if key := keyItLacks(pod, i.object, i.keys()); key != "" {
				return &sourceFault{
					checks.ReasonSourceInvalid,
					"it does not exist, and pod " + pod.Name + " reads the key " + prose.Quote(key) + ", which a new one would lack",
					hintKeys,
				}
			}
		}
	}
	return nil
}

// readTargets returns the holders that exist, and the Services that are called by those
// with no other source. Its error is that of a target which could not be read.
func (as *authorities) readTargets(
	ctx context.Context, i *issuance, bundles []Bundle,
) (holders []holder.Holder, called []backend.Service, unread error) {
	type reading struct {
		holder holder.Holder
		err    error
	}
	readings := parallel.Map(bundles, func(b Bundle) (r reading) {
		r.holder, r.err = as.holder(ctx, checks.Object(b.Target))
		return r
	})
	for n, b := range bundles {
		switch h, err := readings[n].holder, readings[n].err; {
		case apierrors.IsNotFound(err) && b.Optional:
		case apierrors.IsNotFound(err):
			i.absent = append(i.absent, checks.Object(b.Target).String()+" does not exist")
		case err != nil:
			unread = err
		case !slices.ContainsFunc(holders, func(other holder.Holder) bool { return other.Object == h.Object }):
			holders = append(holders, h)
			for _, e := range h.Entries {
				// An API under insecureSkipTLSVerify has no bundle, and needs a certificate all the same.
				if (e.Inapplicable == "" || e.API != nil) && !sharesTarget(b, as.Bundles) && !slices.Contains(called, e.Service) {
					called = append(called, e.Service)
				}
			}
		}
	}
	return holders, called, unread
}

// hostsOf returns the names that the certificate must have. Of the Services that are called, it leaves out
// those whose pods serve another Secret, unless all do: the pods are then yet to be moved to this one.
func (as *authorities) hostsOf(ctx context.Context, i issuance, called []backend.Service) (hosts []string) {
	for _, name := range i.Services {
		hosts = append(hosts, backend.NewService(i.object.Namespace, name, nil).Host())
	}
	ours := slices.DeleteFunc(slices.Clone(called), func(s backend.Service) bool {
		return len(called)+len(hosts) > 1 && !slices.Contains(hosts, s.Host()) &&
			as.useOfSecret(ctx, s, i.object, i.storedChain()) == servesAnother
	})
	if len(ours)+len(hosts) == 0 {
		ours = called
	}
	for _, s := range ours {
		hosts = append(hosts, s.Host())
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// findUnlisted notes the bundles that depend on the Secret, and that the config does not give to it.
func (as *authorities) findUnlisted(ctx context.Context, i *issuance, listed []holder.Holder) error {
	chain := i.storedChain()
	var ours []backend.Service
	for _, e := range i.entries {
		if ours = append(ours, e.Service); len(chain) == 0 && len(e.backend.Seen) > 0 {
			// The Secret is gone, and its pods still serve what it held.
			chain = e.backend.Seen[0].Chain
		}
	}
	dependents, err := as.dependents(ctx, i.object, chain, i.hosts, ours)
	if apierrors.IsForbidden(err) {
		i.unsearched, err = err, nil
	}
	for _, d := range dependents {
		isListed := slices.ContainsFunc(listed, func(h holder.Holder) bool { return h.Object == d.holder })
		switch {
		case isListed && (d.URL != "" || slices.Contains(i.hosts, d.Service.Host())):
		case d.URL != "":
			i.unwritable = append(i.unwritable, d.holder.String()+" trusts it for a URL, which a new certificate would not name")
		default:
			entry := Bundle{Target: conf.HolderRef(d.holder), Secret: new(conf.SecretRef(i.object))}
			i.unlisted = append(i.unlisted, unlistedEntry{
				issuedEntry: d, holderListed: isListed, hasOtherSource: sharesTarget(entry, as.Bundles),
			})
		}
	}
	return err
}

// addEntries takes those of a holder's bundles that depend on the Secret.
func (i *issuance) addEntries(h holder.Holder) {
	if checks.Ignored(h.Annotations) {
		i.unwritable = append(i.unwritable, h.String()+" is annotated "+checks.IgnoreAnnotation)
		return
	}
	for _, e := range h.Entries {
		if e.Inapplicable == "" && slices.Contains(i.hosts, e.Service.Host()) {
			i.entries = append(i.entries, issuedEntry{Entry: e, holder: h.Object, resourceVersion: h.ResourceVersion})
		}
	}
}

// noteURLs finds out whether a holder calls the certificate's server by URL. The
// Secret may have been deleted, so what the pods serve counts as well as what it holds.
func (i *issuance) noteURLs(h holder.Holder) {
	chains := []certs.List{i.storedChain()}
	for _, e := range i.entries {
		for _, seen := range e.backend.Seen {
			chains = append(chains, seen.Chain)
		}
	}
	if slices.ContainsFunc(h.Entries, func(e holder.Entry) bool {
		return e.URL != "" && slices.ContainsFunc(chains, func(chain certs.List) bool {
			return len(chain) > 0 && certs.Parse(e.Bundle).Verifies(chain, "", i.now)
		})
	}) {
		i.unwritable = append(i.unwritable, h.String()+" trusts it for a URL, which a new certificate would not name")
	}
}

// readBundle reads the entry's caBundle again. It returns nil if the holder no longer has the entry.
func (e issuedEntry) readBundle(ctx context.Context, cluster checks.Cluster) ([]byte, error) {
	h, err := holder.Read(ctx, cluster, e.holder)
	if n := slices.IndexFunc(h.Entries, func(now holder.Entry) bool { return now.Part == e.Part }); n >= 0 {
		return h.Entries[n].Bundle, nil
	}
	return nil, err
}

// mendIssued is mend for an entry whose Secret driftmend keeps.
func (o *observer) mendIssued(
	ctx context.Context, finding checks.Finding, h holder.Holder, e holder.Entry, a authority,
) checks.Finding {
	entry := issuedEntry{
		Entry: e, holder: h.Object, resourceVersion: h.ResourceVersion, backend: o.backends.Backend(ctx, e.Service),
	}
	return a.issuance.judgeEntry(finding, entry, func() checks.Finding { return o.mend(ctx, finding, h, e, a) })
}
