package cabundle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/prose"
)

func (i *issuance) evaluate(e issuedEntry) evaluation { return evaluate(e.Bundle, e.backend, i.now) }

// bundleFor returns what a bundle should hold: the Secret's CAs, and each old anchor
// that an endpoint was not seen to do without.
func (i *issuance) bundleFor(e issuedEntry) certs.List {
	v, wanted := i.evaluate(e), i.stagedCA()
	if i.live.leaf != nil {
		wanted = slices.Concat(v.anchorsFrom(i.live.material), wanted)
	}
	// A pod that is not ready may come back with any earlier certificate, and one that
	// is behind may be about to load one that the Secret held a moment ago.
	if len(e.backend.Unready) > 0 || len(i.reloading(e)) > 0 {
		return certs.List{}.With(i.now, slices.Concat(wanted, v.bundle)...)
	}
	return v.withOldAnchors(wanted, v.chains(i.live.leaf))
}

// reloading returns the endpoints that serve an older certificate, while there is
// still time for them to load the Secret's by themselves.
func (i *issuance) reloading(e issuedEntry) backend.Handshakes {
	if i.live.leaf == nil || i.now.Sub(i.changed()) >= apps.KubeletRefresh {
		return nil
	}
	return i.live.staleAmong(e.backend.Seen)
}

// changed dates the certificate that pods load.
func (i *issuance) changed() time.Time {
	return cmp.Or(lastWrite(i.secret, i.keys().Cert), i.secret.CreationTimestamp.UTC())
}

// judgeEntry returns the verdict on a bundle, with step 2, 4 or 5 if that is next.
// ordinary judges it as it would be judged if someone else kept the Secret.
func (i *issuance) judgeEntry(finding checks.Finding, e issuedEntry, ordinary func() checks.Finding) checks.Finding {
	next := i.bundleFor(e)
	patch := func(name string, after time.Duration) []checks.Repair {
		return []checks.Repair{{Name: name, After: after, Action: patchBundle(e.holder, e.resourceVersion, e.Entry, next)}}
	}
	finding.Evidence = e.backend.Evidence()
	switch {
	case i.lacksStagedCA(e):
		finding = finding.With(checks.Drifted, ReasonNewCAMissing,
			"the certificate in "+i.object.String()+" is being renewed, and caBundle needs its new CA")
		finding.Repairs = patch("add the new CA", 0)
		return finding.WithHint("driftmend fix adds it")
	case i.live.leaf == nil || !i.live.covers(e.Service.Host()):
		finding = finding.With(checks.Drifted, i.live.due.reason, i.object.String()+": "+i.live.due.message).
			WithHint("see the finding about that Secret, which driftmend issues")
		if i.evaluate(e).callsFail() {
			return e.Down(finding)
		}
		return finding
	}

	finding = ordinary()
	bundle, reloading := certs.Parse(e.Bundle), i.reloading(e)
	switch {
	case len(finding.Repairs) > 0:
		// The ordinary repair of a bundle knows nothing of a staged CA, or of unready pods.
		if _, patches := finding.Repairs[0].Action.(checks.Patch); patches {
			finding.Repairs = patch(finding.Repairs[0].Name, 0)
		}
	case i.stagedCA() != nil:
		// The bundle is watched until step 3, since another writer may take the new CA out again.
		finding.Await = propagation
	case !isIssued(i.secret):
		// What an adopted Secret came with stays as it is until the first renewal.
	case len(reloading) > 0:
		if finding.Status.Healthy() {
			message := fmt.Sprintf("the certificate before the Secret's new one is still served by %s", reloading)
			finding = finding.With(checks.Pending, ReasonAwaitingReload, message).
				WithHint("they have until " + prose.Time(i.changed().Add(apps.KubeletRefresh)) +
					" to load it by themselves, and are stale after that")
		}
		finding.Await = apps.KubeletRefresh + propagation
	case finding.Status.Healthy() && len(next) < len(bundle):
		finding = finding.With(checks.Drifted, ReasonOldCAUnused, "caBundle holds a CA that no endpoint needs")
		finding.Repairs = patch("drop the old CA", proofTime)
		finding.Hint = "driftmend fix drops it"
	case finding.Status == checks.OK && len(e.backend.Unready) > 0 &&
		len(bundle) > len(i.evaluate(e).anchorsFrom(i.live.material)):
		message := "caBundle keeps an old CA for what is not ready, and so was not seen to do without it: " +
			prose.List(e.backend.Unready)
		finding = finding.With(checks.Warning, ReasonOldCAKept, message).
			WithHint("driftmend fix drops it once those are ready or gone")
		// That is how long a pod that a rollout replaced takes to go, by default.
		finding.Await = corev1.DefaultTerminationGracePeriodSeconds*time.Second + propagation
	case finding.Reason == ReasonStalePods:
		// The renewal is not finished, so its earlier steps must not count as a fix.
		finding.Advisory = false
	}
	return finding
}
