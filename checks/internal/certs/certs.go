// Package certs reads and verifies certificates as the API server does.
package certs

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// List is a set of anchors, or a chain that starts with its leaf.
type List []*x509.Certificate

// Parse reads PEM as the API server does: what does not parse is passed over,
// where client-go's parser would reject the whole.
func Parse(data []byte) (parsed List) {
	for {
		var block *pem.Block
		if block, data = pem.Decode(data); block == nil {
			return parsed
		}
		if block.Type != certutil.CertificateBlockType || len(block.Headers) > 0 {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			parsed = append(parsed, cert)
		}
	}
}

// PEM encodes the certificates, in order.
func (l List) PEM() (encoded []byte) {
	for _, cert := range l {
		encoded = append(encoded, pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: cert.Raw})...)
	}
	return encoded
}

// Pool returns the certificates as a pool.
func (l List) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range l {
		pool.AddCert(cert)
	}
	return pool
}

// Has reports whether the list holds cert.
func (l List) Has(cert *x509.Certificate) bool { return slices.ContainsFunc(l, cert.Equal) }

// Where returns the certificates that keep accepts.
func (l List) Where(keep func(*x509.Certificate) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(cert *x509.Certificate) bool { return !keep(cert) })
}

// With returns the list and those of more that are new and have not expired.
func (l List) With(now time.Time, more ...*x509.Certificate) List {
	for _, cert := range more {
		if !l.Has(cert) && !now.After(cert.NotAfter) {
			l = append(slices.Clip(l), cert)
		}
	}
	return l
}

// Verify returns the longest-lived path from chain's leaf to one of the anchors
// in the list. An empty host accepts any name.
func (l List) Verify(chain List, host string, now time.Time) (List, error) {
	if len(l) == 0 {
		return nil, errors.New("there is no certificate to verify against")
	}
	paths, err := chain[0].Verify(x509.VerifyOptions{
		Roots: l.Pool(), Intermediates: chain[1:].Pool(), DNSName: host, CurrentTime: now,
	})
	if err != nil {
		return nil, err
	}
	return slices.MaxFunc(paths, func(a, b []*x509.Certificate) int {
		return List(a).FirstToExpire().NotAfter.Compare(List(b).FirstToExpire().NotAfter)
	}), nil
}

// Verifies reports whether Verify finds a path.
func (l List) Verifies(chain List, host string, now time.Time) bool {
	_, err := l.Verify(chain, host, now)
	return err == nil
}

// Unusable returns why no bundle at all could verify a chain, or nil. Even a
// bundle that holds the leaf itself needs its dates, names and usage to be right.
func (l List) Unusable(host string, now time.Time) error {
	_, err := l[:1].Verify(l[:1], host, now)
	return err
}

// Signers returns the chain's leaf, the certificate that signed it, and so on up, as far as
// they are in the chain or among others. Of several with one key it takes the last to expire.
func (l List) Signers(others List) List {
	path, candidates := slices.Clone(l[:1]), slices.Concat(l[1:], others)
	for top := l[0]; !SelfSigned(top); path = append(path, top) {
		parents := candidates.Where(func(parent *x509.Certificate) bool { return !path.Has(parent) && Issued(parent, top) })
		if len(parents) == 0 {
			break
		}
		top = slices.MaxFunc(parents, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
	}
	return path
}

// FirstToExpire returns the certificate that expires first. The list must not be empty.
func (l List) FirstToExpire() *x509.Certificate {
	return slices.MinFunc(l, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
}

// Issued reports whether parent's key signed cert, and cert is another
// certificate. It does not ask whether parent may sign: Verify does.
func Issued(parent, cert *x509.Certificate) bool {
	return !parent.Equal(cert) && signedBy(parent, cert)
}

// SelfSigned reports whether cert's own key signed it.
func SelfSigned(cert *x509.Certificate) bool { return signedBy(cert, cert) }

func signedBy(parent, cert *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, parent.RawSubject) &&
		parent.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// NearItsEnd reports whether cert is in the last twelfth of its lifetime, and
// has at most 30 days left. Add-ons that issue for a week or a day renew before that.
func NearItsEnd(cert *x509.Certificate, now time.Time) bool {
	const longestNotice = 30 * 24 * time.Hour
	return cert.NotAfter.Sub(now) < min(cert.NotAfter.Sub(cert.NotBefore)/12, longestNotice)
}
