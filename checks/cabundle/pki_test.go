package cabundle

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

var (
	now     = time.Date(2030, time.June, 1, 0, 0, 0, 0, time.UTC)
	metrics = backend.NewService("kube-system", "metrics", nil)
)

const (
	day  = 24 * time.Hour
	year = 365 * day
)

// signer is a certificate with its key.
type signer struct {
	*x509.Certificate
	key ed25519.PrivateKey
}

// sign makes a CA if host is empty. With no parent it signs itself.
func sign(parent *signer, name, host string, validFor time.Duration, changes ...func(*x509.Certificate)) *signer {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		panic(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-year), NotAfter: now.Add(validFor),
		BasicConstraintsValid: true, IsCA: host == "", KeyUsage: x509.KeyUsageCertSign,
	}
	if host != "" {
		template.DNSNames, template.KeyUsage = []string{host}, x509.KeyUsageDigitalSignature
	}
	for _, change := range changes {
		change(template)
	}
	if parent == nil {
		parent = &signer{template, key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Certificate, public, parent.key)
	if err != nil {
		panic(err)
	}
	parsed, err := x509.ParseCertificate(der)
	if err != nil {
		panic(err)
	}
	return &signer{parsed, key}
}

func newCA(name string) *signer { return sign(nil, name, "", year) }

func (s *signer) leaf() *signer { return sign(s, "leaf", metrics.Host(), year) }

func chain(signers ...*signer) (c certs.List) {
	for _, s := range signers {
		c = append(c, s.Certificate)
	}
	return c
}

func pemOf(signers ...*signer) []byte { return chain(signers...).PEM() }

func serving(chains ...certs.List) backend.Backend {
	b := backend.Backend{Service: metrics}
	if len(chains) == 0 {
		b.Unrouted = &backend.Fault{Reason: ReasonNoEndpoints}
	}
	for i, c := range chains {
		pod := checks.Object{Kind: checks.Pod, Namespace: metrics.Namespace, Name: "pod-" + string(rune('a'+i))}
		b.Seen = append(b.Seen, backend.Handshake{Endpoint: checks.Endpoint{Pod: pod}, Chain: c, Owned: true})
	}
	return b
}

type data = map[string][]byte

// inSecret reads a Secret that holds both the leaf and its CA.
func inSecret(secret data, key string) material {
	return readMaterial(secret, secret, key, metrics.Host(), now)
}

// lifetime has a certificate be issued so long ago that validFor is what is left of total.
func lifetime(total time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotBefore = c.NotAfter.Add(-total) }
}
