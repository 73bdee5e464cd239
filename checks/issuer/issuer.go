// Package issuer makes the certificates that a checks.Issue describes.
package issuer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

const (
	// backdating lets an API server whose clock is behind ours accept a new certificate.
	backdating = 5 * time.Minute
	caPrefix   = "driftmend-ca-"
)

// Generate makes the CA and the leaf, and returns them by the Secret's keys.
func Generate(action checks.Issue, now time.Time) (map[string][]byte, error) {
	ca, leaf, key, err := Issue(action.DNSNames, now, action.Validity)
	return map[string][]byte{action.Keys.CA: ca, action.Keys.Cert: leaf, action.Keys.Key: key}, err
}

// Issue makes a CA, and one serving certificate that it signs, as PEM. The CA's
// key does not outlive the call, so the CA can never vouch for anything else.
func Issue(dnsNames []string, now time.Time, validity time.Duration) (ca, leaf, key []byte, err error) {
	root, rootKey, err := sign(&x509.Certificate{
		Subject:   pkix.Name{CommonName: caPrefix + now.UTC().Format("20060102T150405Z")},
		NotBefore: now.Add(-backdating), NotAfter: now.Add(validity),
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return nil, nil, nil, err
	}
	// A common name ends at 64 characters, which a Service's full name can exceed.
	service, _, _ := strings.Cut(dnsNames[0], ".")
	serving, servingKey, err := sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: service}, DNSNames: dnsNames,
		NotBefore: root.NotBefore, NotAfter: root.NotAfter,
		BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, root, rootKey)
	if err != nil {
		return nil, nil, nil, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(servingKey)
	if err != nil {
		return nil, nil, nil, err
	}
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: keyutil.PrivateKeyBlockType, Bytes: der})
	return certs.List{root}.PEM(), certs.List{serving}.PEM(), keyPEM, nil
}

// sign gives template a new key. With no parent it signs itself.
func sign(
	template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey,
) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

// IssuedWithin reports whether cert is a CA that Issue made less than age ago.
// The clock of the run that made it may be ahead of ours by as much.
func IssuedWithin(cert *x509.Certificate, age time.Duration, now time.Time) bool {
	return strings.HasPrefix(cert.Subject.CommonName, caPrefix) && now.Sub(cert.NotBefore.Add(backdating)).Abs() < age
}
