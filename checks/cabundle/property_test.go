package cabundle

import (
	"crypto/x509"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

// accepts decides as the API server does, and shares no code with the verdicts.
func accepts(bundle []byte, served certs.List) bool {
	roots, intermediates := x509.NewCertPool(), x509.NewCertPool()
	for _, cert := range served[1:] {
		intermediates.AddCert(cert)
	}
	if !roots.AppendCertsFromPEM(bundle) {
		return false
	}
	_, err := served[0].Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: intermediates, DNSName: metrics.Host(), CurrentTime: now,
	})
	return err == nil
}

// layout is a source of trust: a serving Secret, and the CA that may lie apart from it.
type layout struct{ serving, ca data }

// world holds the certificates that random cases are made of.
type world struct {
	chains  []certs.List
	layouts []layout
	scraps  [][]byte
	// renewals holds, by leaf, the chains that its issuer may serve next.
	renewals map[*x509.Certificate][]certs.List
}

func newWorld() world {
	w := world{renewals: map[*x509.Certificate][]certs.List{}}
	w.scraps = [][]byte{
		nil, []byte("\n"), []byte("garbage\n"), []byte("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
	}
	// Two share a name, as the CAs of two releases of one chart do.
	for _, root := range []*signer{newCA("ca"), newCA("ca"), newCA("other"), sign(nil, "lapsed", "", -day)} {
		middle, nextMiddle := sign(root, "intermediate", "", year), sign(root, "intermediate", "", year)
		direct, indirect := root.leaf(), middle.leaf()
		w.renewals[direct.Certificate] = []certs.List{chain(root.leaf())}
		w.renewals[indirect.Certificate] = []certs.List{chain(middle.leaf(), middle), chain(nextMiddle.leaf(), nextMiddle)}
		w.chains = append(w.chains, chain(direct), chain(direct, root), chain(indirect, middle), chain(indirect),
			chain(sign(root, "leaf", metrics.Host(), -day)), chain(sign(root, "leaf", "other.svc", year)))
		for _, secret := range []data{
			{"tls.crt": pemOf(direct), "ca.crt": pemOf(root)},
			{"tls.crt": pemOf(indirect, middle), "ca.crt": pemOf(root)},
			{"tls.crt": pemOf(indirect, middle, root)},
			{"tls.crt": pemOf(indirect, middle)},
			{"ca.crt": pemOf(root)},
			{"ca.crt": pemOf(middle)},
			{"cert.pem": pemOf(direct)},
			{"a": pemOf(indirect), "b": pemOf(middle), "c": pemOf(root)},
			{"ca-cert.pem": pemOf(middle), "root-cert.pem": pemOf(root)},
		} {
			w.layouts = append(w.layouts, layout{secret, secret})
		}
		w.layouts = append(w.layouts,
			layout{data{"tls.crt": pemOf(direct)}, data{"tls.crt": pemOf(root)}},
			layout{data{"cert.pem": pemOf(indirect, middle)}, data{"trust": pemOf(middle, root)}},
			layout{nil, data{"ca": pemOf(root)}})
		w.scraps = append(w.scraps, pemOf(root), pemOf(root), pemOf(middle), pemOf(direct))
	}
	alone := sign(nil, "self-signed", metrics.Host(), year)
	w.chains, w.scraps = append(w.chains, chain(alone)), append(w.scraps, pemOf(alone))
	w.layouts = append(w.layouts, layout{data{"tls.crt": pemOf(alone)}, data{"tls.crt": pemOf(alone)}})
	return w
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func TestARepairNeverEmptiesNeverBreaksAndIsIdempotent(t *testing.T) {
	w, writes, renewals := newWorld(), 0, 0
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var before []byte
		for range random.IntN(5) {
			before = append(before, pick(random, w.scraps)...)
		}
		b, all, trusted := backend.Backend{Service: metrics}, []certs.List{}, certs.List{}
		for range random.IntN(4) {
			served, owned := pick(random, w.chains), random.IntN(4) > 0
			if all = append(all, served); random.IntN(5) == 0 {
				b.Unreachable = append(b.Unreachable, io.EOF)
				continue
			}
			if b.Seen = append(b.Seen, backend.Handshake{Chain: served, Owned: owned}); owned {
				trusted = append(trusted, served...)
			}
		}
		judge := evaluation.byServed
		if random.IntN(3) > 0 {
			source := pick(random, w.layouts)
			bundle := Bundle{RestartStale: random.IntN(2) == 0}
			a := authority{Bundle: bundle, material: readMaterial(source.serving, source.ca, "", metrics.Host(), now)}
			judge = func(e evaluation) verdict { return e.bySource(a) }
			if a.fault != nil {
				judge = func(e evaluation) verdict { return e.byUnusableSource(a) }
			}
			// Never a leaf that someone else signed, which its renewal would leave behind.
			trusted = mustParseKeys(t, source.ca).all().Where(func(cert *x509.Certificate) bool {
				return cert.IsCA || certs.SelfSigned(cert)
			})
		}

		written := judge(evaluate(before, b, now)).write
		if written == nil {
			continue
		}
		writes++
		after := written.PEM()
		require.True(t, x509.NewCertPool().AppendCertsFromPEM(after), "seed %d: the bundle was emptied", seed)
		for _, served := range all {
			if !accepts(before, served) {
				continue
			}
			require.True(t, accepts(after, served), "seed %d: an endpoint was broken", seed)
			for _, renewed := range w.renewals[served[0]] {
				// A server that sends no intermediate will send none after its renewal either.
				if renewed = renewed[:min(len(renewed), len(served))]; accepts(before, renewed) {
					renewals++
					require.True(t, accepts(after, renewed), "seed %d: an endpoint will break at its renewal", seed)
				}
			}
		}
		for i, cert := range written {
			require.True(t, trusted.Has(cert) || certs.Parse(before).Has(cert), "seed %d: trust came from nowhere", seed)
			require.False(t, now.After(cert.NotAfter) || written[:i].Has(cert), "seed %d: an expired or repeated anchor", seed)
		}
		require.Nil(t, judge(evaluate(after, b, now)).write, "seed %d: a second repair", seed)
	}
	require.Greater(t, writes, 500, "the cases must call for repairs")
	require.Greater(t, renewals, 50, "the cases must have endpoints that worked")
}

// FuzzParseCerts holds our reading of a bundle to the API server's.
func FuzzParseCerts(f *testing.F) {
	for _, scrap := range newWorld().scraps[:8] {
		f.Add(scrap, slices.Concat(scrap, scrap))
	}
	f.Fuzz(func(t *testing.T, bundle, leaf []byte) {
		parsed, pool := certs.Parse(bundle), x509.NewCertPool()
		require.Equal(t, pool.AppendCertsFromPEM(bundle), len(parsed) > 0)
		require.True(t, pool.Equal(parsed.Pool()))
		require.Equal(t, parsed.PEM(), certs.Parse(parsed.PEM()).PEM())

		if m := inSecret(data{"ca.crt": bundle, "tls.crt": leaf}, ""); m.fault == nil {
			require.NotEmpty(t, m.cas[0].roots)
		}
	})
}
