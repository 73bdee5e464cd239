package cabundle

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
)

// secretUse is what is known of whether a Service's pods serve a Secret.
type secretUse int

const (
	mayServeIt secretUse = iota
	servesIt
	servesAnother
)

// useOfSecret finds out whether the pods behind a Service serve a Secret. stored is the chain in it, if any.
func (r *reader) useOfSecret(
	ctx context.Context, s backend.Service, secret checks.Object, stored certs.List,
) secretUse {
	seen := r.backends.Backend(ctx, s).Seen
	if serves(seen, stored) {
		return servesIt
	}
	var mounts []checks.Object
	// A pod that cannot be read leaves the question open, which is the cautious answer.
	if pod, err := r.backends.AnyPod(ctx, s); err == nil && pod != nil {
		mounts = mounted(pod, checks.Secret)
	}
	fromAnother := slices.ContainsFunc(mounts, func(other checks.Object) bool {
		if other == secret || len(seen) == 0 || !slices.Contains(mounts, secret) {
			return false
		}
		read, err := r.source(ctx, other)
		holdsLeaf := func(value []byte) bool { return certs.Parse(value).Has(seen[0].Chain[0]) }
		return err == nil && slices.ContainsFunc(slices.Collect(maps.Values(read.Data)), holdsLeaf)
	})
	namesAnother := func(h backend.Handshake) bool { return !names(h.Chain, s.Host()) }
	hasOwnCertificate := len(seen) > 0 && !slices.ContainsFunc(seen, namesAnother)
	switch {
	case fromAnother, hasOwnCertificate && len(stored) > 0 && !names(stored, s.Host()):
		// A pod may serve two Secrets, on two ports.
		return servesAnother
	case slices.Contains(mounts, secret):
		return servesIt
	case len(mounts) > 0 && (hasOwnCertificate || !names(stored, s.Host())):
		return servesAnother
	}
	return mayServeIt
}

func serves(seen backend.Handshakes, chain certs.List) bool {
	return len(chain) > 0 &&
		slices.ContainsFunc(seen, func(h backend.Handshake) bool { return h.Chain[0].Equal(chain[0]) })
}

func names(chain certs.List, host string) bool {
	return len(chain) > 0 && chain[0].VerifyHostname(host) == nil
}

// dependents returns each bundle in the cluster that a new certificate in a Secret would concern: those
// of hosts, which it will name, and those of any other address at which the stored one is served.
// ours holds the ports that are known to serve it. Another port of such a Service may have a Secret of its own.
func (r *reader) dependents(
	ctx context.Context, secret checks.Object, stored certs.List, hosts []string, ours []backend.Service,
) ([]issuedEntry, error) {
	holders, err := r.listAll(ctx, checks.HolderKinds()...)
	var all []issuedEntry
	for _, h := range holders {
		for _, e := range h.Entries {
			near := e.Service.Namespace == secret.Namespace ||
				slices.Contains(hosts, e.Service.Host()) || names(stored, e.Service.Host())
			if e.Inapplicable == "" && near || trustsByURL(e, stored) {
				all = append(all, issuedEntry{Entry: e, holder: h.Object})
			}
		}
	}
	return slices.Concat(parallel.Map(all, func(e issuedEntry) []issuedEntry {
		if e.URL != "" {
			return []issuedEntry{e}
		}
		e.backend = r.backends.Backend(ctx, e.Service)
		sameService := func(s backend.Service) bool { return s.Object == e.Service.Object }
		otherPort := !slices.Contains(ours, e.Service) && slices.ContainsFunc(ours, sameService)
		if slices.Contains(hosts, e.Service.Host()) && !otherPort {
			return []issuedEntry{e}
		}
		use := r.useOfSecret(ctx, e.Service, secret, stored)
		likely := use == mayServeIt && (otherPort || names(stored, e.Service.Host()))
		if use == servesIt || likely && !e.backend.Missing() {
			return []issuedEntry{e}
		}
		return nil
	})...), err
}

// trustsByURL reports whether a webhook that is called by URL would accept the chain there.
func trustsByURL(e holder.Entry, chain certs.List) bool {
	address, err := url.Parse(e.URL)
	return e.URL != "" && err == nil && len(chain) > 0 &&
		certs.Parse(e.Bundle).Verifies(chain, address.Hostname(), time.Now())
}
