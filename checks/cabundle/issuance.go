package cabundle

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/issuer"
	"github.com/driftmend/driftmend/checks/prose"
)

const (
	// proofTime is how long the condition for a step must have been seen before the
	// step is taken. Every API server has then learnt of the last one, and a writer
	// that undoes it has done so.
	proofTime = 2 * time.Second
	// creationTime is how long a run that has put its CA in a bundle may take to create the Secret.
	creationTime = checks.IssueTimeout + 5*time.Second
)

// issuance is all that is known of one issued Secret. Its methods do no I/O, and
// name the next step of a renewal from this alone, so any run can take it:
//
//  1. stage a new certificate in spare keys of the Secret
//  2. add its CA to every bundle
//  3. move it to the keys that pods read
//  4. wait until the pods have loaded it, or roll them
//  5. drop the old CA from every bundle
//
// The holders must have been read before the Secret. A bundle that has a staged CA
// is then never judged by a Secret that lacks it, and so never loses it to step 5.
type issuance struct {
	Issue
	object checks.Object
	// secret is nil if it does not exist.
	secret *corev1.Secret
	// hosts are the names that the certificate must have, sorted.
	hosts   []string
	entries []issuedEntry
	// unwritable names targets that cannot be given a new CA, and why. absent holds
	// the required ones that do not exist.
	unwritable, absent []string
	// unlisted holds the bundles that a new certificate would leave behind, and unsearched why there may be more.
	unlisted   []unlistedEntry
	unsearched error
	now        time.Time

	// live is the certificate that pods load, and staged the one that waits to replace it.
	live, staged storedCertificate
}

// issuedEntry is a bundle that must verify the issued certificate.
type issuedEntry struct {
	holder.Entry
	holder          checks.Object
	resourceVersion string
	backend         backend.Backend
}

// unlistedEntry is a bundle that depends on the Secret, and would not be given its next CA.
type unlistedEntry struct {
	issuedEntry
	// holderListed is set if the holder is listed with this Secret, and hasOtherSource if it is
	// listed with another source. In both cases issue.services must name the entry's Service.
	holderListed, hasOtherSource bool
}

// withCertificates fills in live and staged.
func (i issuance) withCertificates() *issuance {
	if i.secret == nil {
		absent := &sourceFault{reason: checks.ReasonSourceMissing, message: "it does not exist"}
		i.live = storedCertificate{material{fault: absent}, absent}
		i.staged = i.live
		return &i
	}
	data := i.secret.Data
	i.staged = readStaged(i.secret, i.hosts, i.now)
	caData := maps.Clone(data)
	maps.DeleteFunc(caData, func(key string, _ []byte) bool { return key == stagedKeys.CA || key == stagedKeys.Cert })
	if i.live = readCertificate(data, i.keys(), caData, i.hosts, i.now); i.live.fault == nil {
		return &i
	}
	// Many charts store the leaf alone, and write its CA only into the bundles.
	chain, held := certs.Parse(data[i.keys().Cert]), certs.List{}
	for _, e := range i.entries {
		issuers := certs.Parse(e.Bundle).Where(func(anchor *x509.Certificate) bool { return issuesAny(anchor, chain) })
		held = held.With(i.now, issuers...)
	}
	if len(held) > 0 {
		caData := map[string][]byte{"by the CA that a caBundle holds": held.PEM()}
		i.live = readCertificate(data, i.keys(), caData, i.hosts, i.now)
	}
	return &i
}

// stagedCA returns the CA of the staged certificate, or nil unless there is a good one.
func (i *issuance) stagedCA() certs.List {
	if i.staged.due != nil {
		return nil
	}
	return i.staged.cas[0].roots
}

func (i *issuance) lacksStagedCA(e issuedEntry) bool {
	return i.stagedCA() != nil && !certs.Parse(e.Bundle).Verifies(i.staged.leaf, e.Service.Host(), i.now)
}

// due returns why a new certificate must be served, or nil.
func (i *issuance) due() *sourceFault {
	if i.live.due == nil && i.secret.Data[stagedKeys.Key] != nil {
		// A staged key must not stay behind, even if the cause of its renewal has gone.
		return &sourceFault{reason: ReasonRenewalDue, message: "a renewal was begun and not finished"}
	}
	return i.live.due
}

// judgeSecret returns the verdict on the Secret, with step 1 or 3 if that is next.
func (i *issuance) judgeSecret(finding checks.Finding) checks.Finding {
	due := i.due()
	if due != nil && i.unsearched != nil {
		message := due.message +
			"; it could not be ruled out that a holder which is not listed depends on it: " + i.unsearched.Error()
		due = &sourceFault{reason: due.reason, message: message}
	}
	if i.live.leaf != nil {
		finding.Expires = i.live.leaf[0].NotAfter
	}
	var waiting []string
	for _, e := range i.entries {
		if i.lacksStagedCA(e) {
			waiting = append(waiting, e.holder.String())
		}
	}
	switch obstacle, cure := i.obstacle(); {
	case due == nil:
		return finding.With(checks.OK, checks.ReasonHealthy, "its certificate is valid until "+prose.Time(finding.Expires))
	case len(i.hosts) == 0:
		status := checks.Skipped
		if len(i.absent) > 0 {
			status = checks.Failed
		}
		message := due.message + "; no target calls a Service, so a certificate would name nothing"
		return finding.With(status, ReasonIssuingBlocked, message).
			WithHint("name the Services in issue.services, to have the Secret made before its targets")
	case obstacle != "":
		message := due.message + "; it is not renewed, since " + obstacle
		return finding.With(checks.Failed, ReasonIssuingBlocked, message).WithHint(cure)
	case i.secret == nil && i.beingCreated():
		message := due.message + "; another run has just put a new CA in a caBundle, and may be about to create it"
		finding = finding.With(checks.Drifted, checks.ReasonSourceMissing, message)
		finding.Await = creationTime + propagation
		return finding.WithHint("driftmend fix creates it if that run has not within " + creationTime.String())
	case i.stagedCA() == nil:
		finding = finding.With(checks.Drifted, due.reason, due.message)
		if i.secret != nil && i.secret.Data[stagedKeys.Cert] != nil {
			finding.Message += "; the staged one cannot be used: " + i.staged.due.message
		}
		finding.Repairs = []checks.Repair{{Name: "issue a certificate", Action: i.issue()}}
		return finding.WithHint(fmt.Sprintf("driftmend fix issues a new CA, and a certificate for %s that lasts %s",
			prose.List(i.hosts), i.validity()))
	case len(waiting) > 0:
		message := due.message +
			"; a new one is staged, and is not served until its CA is in " + prose.List(slices.Compact(waiting))
		finding = finding.With(checks.Drifted, ReasonNewCAMissing, message)
		finding.Await = propagation // Another run may be the one to add it.
		return finding.WithHint("driftmend fix adds it; if that fails, see the finding about that bundle")
	}
	finding = finding.With(checks.Drifted, ReasonCertificateStaged,
		due.message+"; a new one is staged, and every caBundle has its CA")
	finding.Repairs = []checks.Repair{{
		Name: "move it to " + i.keys().Cert, After: proofTime,
		Action: checks.Promote{
			Secret: i.object, ResourceVersion: i.secret.ResourceVersion, From: stagedKeys, To: i.keys(),
			Value: func(key string) []byte { return i.secret.Data[key] },
		},
	}}
	return finding.WithHint("driftmend fix moves it to " + i.keys().Cert)
}

// obstacle returns why a new certificate could break a holder, and the cure, or "". An absent target may
// be a misspelt one. That and an unlisted one matter only while there is a certificate to lose.
func (i *issuance) obstacle() (why, cure string) {
	const correct = "every target must take the new CA first: correct that one, or take it out of the config"
	if len(i.unwritable) > 0 {
		return prose.List(i.unwritable), correct
	}
	if len(i.absent) > 0 && (i.storesUsable() || slices.ContainsFunc(i.entries, i.servesUsable)) {
		return prose.List(i.absent), correct + "; one that may be absent needs optional: true"
	}
	var holders, entries, services []string
	for _, e := range i.unlisted {
		if !i.storesUsable() && !i.servesUsable(e.issuedEntry) {
			continue
		}
		holders = append(holders, e.holder.String())
		if e.holderListed || e.hasOtherSource {
			services = append(services, e.Service.Name)
		}
		if !e.holderListed {
			entries = append(entries, Bundle{Target: conf.HolderRef(e.holder), Secret: new(conf.SecretRef(i.object))}.entry())
		}
	}
	if len(holders) == 0 {
		return "", ""
	}
	if len(entries) > 0 {
		cure = "add to caBundles: " + strings.Join(slices.Compact(entries), ", ")
	}
	if len(services) > 0 {
		cure = prose.Clauses(cure, "add to issue.services: "+strings.Join(sets.List(sets.New(services...)), ", "))
	}
	return "that would break " + prose.List(slices.Compact(holders)) + ", which would not get the new CA", cure
}

// storesUsable reports whether the Secret holds a certificate that some bundle may verify.
// A leaf whose CA was not found counts, since that CA may be in a bundle that is not listed.
func (i *issuance) storesUsable() bool {
	chain := i.storedChain()
	return len(chain) > 0 && chain.Unusable("", i.now) == nil &&
		(i.live.due == nil || i.live.due.reason != ReasonSourceExpired)
}

// servesUsable is storesUsable for pods that run on, with the Secret gone or spoilt.
func (i *issuance) servesUsable(e issuedEntry) bool {
	if len(e.backend.Ready) > len(e.backend.Seen) && i.secret == nil {
		return true
	}
	return slices.ContainsFunc(e.backend.Seen, func(h backend.Handshake) bool {
		return h.Chain.Unusable("", i.now) == nil &&
			i.now.Before(h.Chain.Signers(certs.Parse(e.Bundle)).FirstToExpire().NotAfter)
	})
}

// storedChain returns what pods load from the Secret, whether or not it is any good.
func (i *issuance) storedChain() certs.List {
	if i.secret == nil {
		return nil
	}
	return certs.Parse(i.secret.Data[i.keys().Cert])
}

// issue describes step 1. An absent Secret has no room to stage in, so the run that
// creates it keeps the key in memory while it gives the CA to the bundles in use:
// pods may be running on a deleted Secret, and will load the new one at once.
func (i *issuance) issue() checks.Issue {
	action := checks.Issue{
		Secret: i.object, Type: layouts[i.layout()].secretType, Annotations: map[string]string{issuedAnnotation: "true"},
		Keys: i.keys(), DNSNames: dnsNames(i.hosts), Validity: i.validity(),
	}
	if i.secret != nil {
		action.ResourceVersion, action.Keys = i.secret.ResourceVersion, stagedKeys
	}
	for _, e := range i.entries {
		action.Bundles = append(action.Bundles, checks.IssueBundle{
			Holder: e.holder, ResourceVersion: e.resourceVersion, Path: e.Path, Keep: i.bundleFor(e).PEM(),
			First: i.secret == nil && (e.backend.Unrouted == nil || len(e.backend.Unready) > 0), Read: e.readBundle,
		})
	}
	return action
}

// dnsNames adds to each NAME.NAMESPACE.svc the other forms by which pods call a Service.
func dnsNames(hosts []string) (names []string) {
	for _, host := range hosts {
		name, _, _ := strings.Cut(host, ".")
		for _, form := range []string{host, host + ".cluster.local", strings.TrimSuffix(host, ".svc"), name} {
			if !slices.Contains(names, form) {
				names = append(names, form)
			}
		}
	}
	return names
}

// beingCreated reports whether a bundle has a CA whose key may be in another run's
// memory. Once that run must have ended, its CA is dropped like any unused one.
func (i *issuance) beingCreated() bool {
	return slices.ContainsFunc(i.entries, func(e issuedEntry) bool {
		served := slices.Concat(i.evaluate(e).chains(nil)...)
		return slices.ContainsFunc(certs.Parse(e.Bundle), func(ca *x509.Certificate) bool {
			return issuer.IssuedWithin(ca, creationTime, i.now) && !issuesAny(ca, served)
		})
	})
}
