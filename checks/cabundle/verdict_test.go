package cabundle

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

func (v verdict) String() string { return string(v.status) + "/" + string(v.Reason) }

func partlySeen(b backend.Backend) backend.Backend {
	b.Unreachable = []error{io.EOF}
	return b
}

func TestBySecret(t *testing.T) {
	ca, old, other := newCA("ca"), newCA("old"), newCA("other")
	leaf, oldLeaf := ca.leaf(), old.leaf()
	middle := sign(ca, "intermediate", "", year)
	current, stale := serving(chain(leaf)), serving(chain(oldLeaf))
	secret := inSecret(data{"tls.crt": pemOf(leaf), "ca.crt": pemOf(ca)}, "")

	for name, test := range map[string]struct {
		bundle       []byte
		backend      backend.Backend
		restartStale bool
		want         string
		write        certs.List
		stale        int
	}{
		"right": {bundle: pemOf(ca), backend: current, want: "ok/Healthy"},
		"right, in other bytes": {
			bundle: append([]byte("junk\n"), pemOf(other, ca, ca)...), backend: current, want: "ok/Healthy",
		},
		"right, as a pinned leaf":   {bundle: pemOf(leaf), backend: current, want: "ok/Healthy"},
		"right, by an intermediate": {bundle: pemOf(ca), backend: serving(chain(middle.leaf(), middle)), want: "ok/Healthy"},
		"empty":                     {backend: current, want: "drifted/EmptyBundle", write: chain(ca)},
		"placeholder": {
			bundle: []byte("\n"), backend: current, want: "drifted/InvalidBundle", write: chain(ca),
		},
		"wrong": {bundle: pemOf(other), backend: current, want: "drifted/UnknownAuthority", write: chain(ca)},
		"rotated, pods behind": {
			bundle: pemOf(other, old), backend: stale, want: "drifted/UnknownAuthority", write: chain(ca, old),
		},
		"rotated, half the pods": {
			bundle: pemOf(old), backend: serving(chain(leaf), chain(oldLeaf)),
			want: "drifted/UnknownAuthority", write: chain(ca, old),
		},
		"regenerated, pods behind": {bundle: pemOf(ca), backend: stale, want: "drifted/StalePods", stale: 1},
		"no write would help":      {bundle: pemOf(other), backend: stale, want: "drifted/StalePods", stale: 1},
		"a write prepares the restart": {
			bundle: pemOf(other), backend: stale, restartStale: true, want: "drifted/UnknownAuthority", write: chain(ca),
		},
		"no endpoint, CA missing": {
			bundle: pemOf(other), backend: serving(), want: "drifted/UnknownAuthority", write: chain(ca, other),
		},
		"no endpoint, CA present": {bundle: pemOf(ca), backend: serving(), want: "warning/NoEndpoints"},
		"none seen, CA present": {
			bundle: pemOf(ca), backend: partlySeen(backend.Backend{Service: metrics}), want: "warning/NotSeenLive",
		},
		"one endpoint unseen": {
			bundle: pemOf(other), backend: partlySeen(current), want: "drifted/UnknownAuthority", write: chain(ca, other),
		},
		"served leaf expired": {
			bundle: pemOf(ca), backend: serving(chain(sign(ca, "leaf", metrics.Host(), -day))),
			want: "drifted/ServedCertificateInvalid", stale: 1,
		},
		"served leaf about to expire": {
			bundle: pemOf(ca), backend: serving(chain(sign(ca, "leaf", metrics.Host(), 29*day))), want: "warning/ExpiresSoon",
		},
		"served leaf has 31 days": {
			bundle: pemOf(ca), backend: serving(chain(sign(ca, "leaf", metrics.Host(), 31*day))), want: "ok/Healthy",
		},
	} {
		t.Run(name, func(t *testing.T) {
			source := authority{Bundle: Bundle{RestartStale: test.restartStale}, material: secret, changed: now}
			v := evaluate(test.bundle, test.backend, now).bySource(source)
			assert.Equal(t, test.want, v.String())
			assert.Equal(t, string(test.write.PEM()), string(v.write.PEM()))
			assert.Len(t, v.stale, test.stale)
		})
	}
}

func TestACAThatSignedNothingGetsTwoMinutes(t *testing.T) {
	ca, next := newCA("ca"), newCA("next")
	e := evaluate(pemOf(ca, next), serving(chain(ca.leaf())), now)
	onlyCA := func(root []byte, age time.Duration) string {
		return e.bySource(authority{material: inSecret(data{"ca.crt": root}, ""), changed: now.Add(-age)}).String()
	}
	assert.Equal(t, "ok/Healthy", onlyCA(pemOf(next), time.Minute))
	assert.Equal(t, "warning/SourceInvalid", onlyCA(pemOf(next), 3*time.Minute))
	assert.Equal(t, "ok/Healthy", onlyCA(pemOf(ca), 3*time.Minute))
}

func TestByServed(t *testing.T) {
	ca, second := newCA("ca"), newCA("second")
	own, twin := chain(ca.leaf(), ca), chain(second.leaf(), second)
	withStranger := serving(own, twin)
	withStranger.Seen[1].Owned = false

	for name, test := range map[string]struct {
		bundle  []byte
		backend backend.Backend
		want    string
		write   certs.List
	}{
		"right":                  {own.PEM(), serving(own), "ok/Healthy", nil},
		"a dead pod's":           {twin.PEM(), serving(own), "drifted/UnknownAuthority", own},
		"one of two replicas":    {own.PEM(), serving(own, twin), "drifted/UnknownAuthority", append(own[:2:2], twin...)},
		"a stranger, empty":      {nil, withStranger, "drifted/EmptyBundle", own},
		"a stranger, afterwards": {own.PEM(), withStranger, "drifted/ForeignEndpoint", nil},
		"a CA that signed a replica stays": {
			pemOf(ca), serving(own[:1], twin), "drifted/UnknownAuthority", certs.List{own[0], twin[0], twin[1], own[1]},
		},
		"no pod":         {own.PEM(), serving(), "unknown/NotSeenLive", nil},
		"one pod unseen": {own.PEM(), partlySeen(serving(own)), "unknown/NotSeenLive", nil},
		"the wrong name": {
			nil, serving(chain(sign(nil, "leaf", "other.svc", year))), "drifted/ServedCertificateInvalid", nil,
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := evaluate(test.bundle, test.backend, now).byServed()
			assert.Equal(t, test.want, v.String())
			assert.Equal(t, string(test.write.PEM()), string(v.write.PEM()))
		})
	}
}

func TestByEndpointsNeverWrites(t *testing.T) {
	ca := newCA("ca")
	served := serving(chain(ca.leaf(), ca))
	for want, e := range map[string]evaluation{
		"ok/Healthy":               evaluate(pemOf(ca), served, now),
		"drifted/EmptyBundle":      evaluate(nil, served, now),
		"drifted/UnknownAuthority": evaluate(pemOf(newCA("other")), served, now),
		"drifted/InvalidBundle":    evaluate(pemOf(sign(nil, "lapsed", "", -day)), serving(), now),
		"warning/NoEndpoints":      evaluate(pemOf(ca), serving(), now),
		"warning/BackendMissing": evaluate(pemOf(ca),
			backend.Backend{Service: metrics, Unrouted: &backend.Fault{Reason: ReasonBackendMissing}}, now),
		"skipped/NotSeenLive": evaluate(pemOf(ca), partlySeen(served), now),
	} {
		v := e.byEndpoints()
		assert.Equal(t, want, v.String())
		assert.Empty(t, v.write)
	}
}

func TestRootsAndIntermediates(t *testing.T) {
	root, other := newCA("root"), newCA("other")
	middle := sign(root, "intermediate", "", year)
	leaf := middle.leaf()
	whole, bare := serving(chain(leaf, middle)), serving(chain(leaf))
	onlyCAs := data{"ca-cert.pem": pemOf(middle), "root-cert.pem": pemOf(root)}

	for name, test := range map[string]struct {
		source  data
		bundle  []byte
		backend backend.Backend
		want    string
		write   certs.List
	}{
		"the root is written":                 {onlyCAs, nil, whole, "drifted/EmptyBundle", chain(root)},
		"a server that sends no intermediate": {onlyCAs, nil, bare, "drifted/EmptyBundle", chain(root, middle)},
		"a server that cannot be seen": {
			onlyCAs, nil, partlySeen(backend.Backend{Service: metrics}), "drifted/EmptyBundle", chain(root, middle),
		},
		"the bundle holds the intermediate":   {onlyCAs, pemOf(middle), whole, "ok/Healthy", nil},
		"the bundle verifies the source's CA": {data{"ca.crt": pemOf(middle)}, pemOf(root), whole, "ok/Healthy", nil},
		"the key that signed what is served": {
			data{"a-clients.pem": pemOf(other), "z.pem": pemOf(root)}, nil, whole, "drifted/EmptyBundle", chain(root),
		},
		"the chain comes from another key": {
			data{"cert.pem": pemOf(leaf), "chain.pem": pemOf(middle, root)}, pemOf(root), whole, "ok/Healthy", nil,
		},
		"the root stays beside an intermediate": {
			data{"tls.crt": pemOf(leaf, middle)}, pemOf(root),
			serving(chain(leaf, middle), chain(middle.leaf())), "drifted/UnknownAuthority", chain(middle, root),
		},
	} {
		t.Run(name, func(t *testing.T) {
			v := evaluate(test.bundle, test.backend, now).bySource(authority{material: inSecret(test.source, ""), changed: now})
			assert.Equal(t, test.want, v.String())
			assert.Equal(t, string(test.write.PEM()), string(v.write.PEM()))
		})
	}
}

func TestASourceThatCouldNotRepair(t *testing.T) {
	ca := newCA("ca")
	leaf := ca.leaf()
	a := authority{material: inSecret(data{"cert.pem": pemOf(leaf)}, "")}

	works := evaluate(pemOf(ca), serving(chain(leaf)), now).byUnusableSource(a)
	broken := evaluate(nil, serving(chain(leaf)), now).byUnusableSource(a)

	assert.Equal(t, "warning/SourceInvalid", works.String())
	assert.Contains(t, works.Message, "no CA certificate was found")
	assert.Equal(t, "failed/SourceInvalid", broken.String())
	assert.Contains(t, broken.Message, "caBundle is empty")
	assert.Empty(t, append(works.write, broken.write...))
}

func TestRenewal(t *testing.T) {
	ca := sign(nil, "ca", "", 10*year)
	leafWith := func(left, total time.Duration) *signer { return sign(ca, "", metrics.Host(), left, lifetime(total)) }
	renewed, second := leafWith(90*day, 90*day), leafWith(90*day, 90*day)
	secret := inSecret(data{"tls.crt": pemOf(renewed), "rsa.crt": pemOf(second), "ca.crt": pemOf(ca)}, "")

	for name, test := range map[string]struct {
		served *signer
		age    time.Duration
		want   string
		stale  int
	}{
		"reloaded":                       {renewed, time.Hour, "ok/Healthy", 0},
		"another leaf of the Secret":     {second, time.Hour, "ok/Healthy", 0},
		"the mount may not be updated":   {leafWith(30*day, 90*day), 119 * time.Second, "ok/Healthy", 0},
		"not reloaded":                   {leafWith(30*day, 90*day), 2 * time.Minute, "warning/StalePods", 1},
		"not reloaded, and near its end": {leafWith(7*day, 90*day), 2 * time.Minute, "drifted/StalePods", 1},
		"near its end, and may reload":   {leafWith(7*day, 90*day), time.Minute, "warning/ExpiresSoon", 0},
	} {
		source := authority{material: secret, changed: now.Add(-test.age)}
		v := evaluate(pemOf(ca), serving(chain(test.served)), now).bySource(source)
		assert.Equal(t, test.want, v.String(), name)
		assert.Len(t, v.stale, test.stale, name)
	}

	for _, test := range []struct {
		left, total time.Duration
		want        checks.Status
	}{
		{7 * day, 7 * day, checks.OK}, {15 * time.Hour, 7 * day, checks.OK}, {13 * time.Hour, 7 * day, checks.Warning},
		{3 * time.Hour, day, checks.OK}, {time.Hour, day, checks.Warning},
		{31 * day, 10 * year, checks.OK}, {29 * day, 10 * year, checks.Warning},
	} {
		v := evaluate(pemOf(ca), serving(chain(leafWith(test.left, test.total))), now).byEndpoints()
		if assert.Equal(t, test.want, v.status, "%s of %s left", test.left, test.total) && v.status == checks.Warning {
			assert.Contains(t, v.Message, `the certificate "metrics.kube-system.svc" expires`)
		}
	}
}

// The errors are crypto/x509's own, so a Go release that rewords one fails here.
func TestEachChainThatTheAPIServerRejectsHasItsOwnCause(t *testing.T) {
	ca := newCA("ca")
	type change = func(*x509.Certificate)
	type served struct{ root, middle, leaf change }
	for cause, test := range map[string]served{
		"only in the common name": {
			leaf: func(c *x509.Certificate) { c.DNSNames, c.Subject.CommonName = nil, metrics.Host() },
		},
		"does not name the Service": {leaf: func(c *x509.Certificate) { c.DNSNames = []string{"other"} }},
		"not valid yet":             {leaf: func(c *x509.Certificate) { c.NotBefore = now.Add(time.Hour) }},
		"has expired":               {middle: func(c *x509.Certificate) { c.NotAfter = now.Add(-time.Hour) }},
		"not meant for servers": {
			leaf: func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth} },
		},
		"not marked as a CA": {root: func(c *x509.Certificate) { c.IsCA = false }},
		"name constraints":   {root: func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} }},
		"path length":        {root: func(c *x509.Certificate) { c.MaxPathLenZero = true }},
		"critical extension": {leaf: func(c *x509.Certificate) {
			c.ExtraExtensions = []pkix.Extension{{Id: []int{1, 2, 3}, Critical: true, Value: []byte{5, 0}}}
		}},
	} {
		changes := func(c change) []change {
			if c == nil {
				return nil
			}
			return []change{c}
		}
		root := sign(nil, "root", "", year, changes(test.root)...)
		middle := sign(root, "intermediate", "", year, changes(test.middle)...)
		served := sign(middle, "leaf", metrics.Host(), year, changes(test.leaf)...)
		e := evaluate(pemOf(root), serving(chain(served, middle)), now)

		audited := e.byEndpoints()
		listed := e.bySource(authority{material: inSecret(data{"ca.crt": pemOf(root, ca)}, "ca.crt")})

		assert.Equal(t, "drifted/ServedCertificateInvalid", audited.String(), cause)
		assert.Contains(t, audited.Message, cause)
		assert.NotEmpty(t, audited.Hint, cause)
		assert.Equal(t, audited.Fault, listed.Fault, cause)
	}
}
