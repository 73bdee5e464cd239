package diagnosis

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks/internal/certs"
)

const (
	reissue     = "issue the serving certificate again, "
	withTheName = reissue + "with the Service's name, ending in .svc, as a subject alternative name"
	shortestRSA = 1024
)

// What can be wrong with a chain, whatever the bundle holds.
var (
	weakSignature = Diagnosis{
		Certificate,
		"the certificate is signed with SHA-1 or MD5, which the API server rejects",
		reissue + "signed with SHA-256",
	}
	shortKey = Diagnosis{
		Certificate, "a key in the chain is too short", reissue + "with ECDSA keys, or RSA keys of 2048 bits",
	}
	commonNameOnly = Diagnosis{
		Certificate, "the certificate has its name only in the common name, which the API server does not read", withTheName,
	}
	wrongName   = Diagnosis{Certificate, "the certificate does not name the Service", withTheName}
	notYetValid = Diagnosis{
		Certificate,
		"a certificate in the chain is not valid yet",
		"set the clock of the machine that issued it, and issue it again",
	}
	expired = Diagnosis{
		Certificate,
		"a certificate in the chain has expired",
		"have it renewed, and restart the pods if they do not reload it",
	}
	notForServers = Diagnosis{
		Certificate,
		"the certificate or its CA is not meant for servers",
		reissue + "with the extended key usage serverAuth, from a CA that allows it",
	}
	signerIsNoCA = Diagnosis{
		Certificate,
		"the certificate that signed it is not marked as a CA",
		reissue + "from a CA that has CA:TRUE and the key usage certSign",
	}
	nameNotAllowed = Diagnosis{
		Certificate, "its CA's name constraints do not allow its names", reissue + "from a CA that may sign names under .svc",
	}
	chainTooLong = Diagnosis{
		Certificate, "the chain is longer than its CA's path length allows", reissue + "from a CA nearer to the root",
	}

	unknownExtension = Diagnosis{
		Certificate,
		"a certificate in the chain has a critical extension that the API server does not know",
		reissue + "without that extension",
	}
	policiesConflict = Diagnosis{
		Certificate, "the chain's certificate policies contradict one another", reissue + "under a policy that its CA allows",
	}
	unsupportedKey = Diagnosis{
		Certificate, "the certificate has a kind of key or signature that the API server does not support",
		reissue + "with an RSA key of at most 8192 bits, or ECDSA on P-256 or P-384",
	}
)

var byInvalidReason = map[x509.InvalidReason]Diagnosis{
	x509.Expired:                       expired,
	x509.IncompatibleUsage:             notForServers,
	x509.CANotAuthorizedForExtKeyUsage: notForServers,
	x509.NotAuthorizedToSign:           signerIsNoCA,
	x509.CANotAuthorizedForThisName:    nameNotAllowed,
	x509.TooManyConstraints:            nameNotAllowed,
	x509.TooManyIntermediates:          chainTooLong,
	x509.NoValidChains:                 policiesConflict,
}

// OfChain explains why the API server rejects a chain for what it is, and returns the error
// that it would give. That is nil if the chain is sound, or only lacks its CA among anchors.
// An empty host accepts any name.
func OfChain(chain, anchors certs.List, host string, now time.Time) (Diagnosis, error) {
	err := chain.Unusable(host, now)
	if err == nil && len(anchors) > 0 {
		_, err = anchors.Verify(chain, host, now)
	}
	var (
		found   Diagnosis
		invalid x509.CertificateInvalidError
	)
	switch {
	case errors.As(err, new(x509.HostnameError)):
		found = OfName(chain[0], host)
	case errors.As(err, new(x509.UnhandledCriticalExtension)):
		found = unknownExtension
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired && now.Before(invalid.Cert.NotBefore):
		found = notYetValid
	case errors.As(err, &invalid):
		found = byInvalidReason[invalid.Reason]
	case err != nil:
		found = ofSignatures(chain, anchors)
	}
	if found.Layer == Unknown {
		return found, nil
	}
	return found, err
}

// OfName explains a leaf that does not name host.
func OfName(leaf *x509.Certificate, host string) Diagnosis {
	if len(leaf.DNSNames) == 0 && leaf.Subject.CommonName == host {
		return commonNameOnly
	}
	return wrongName
}

// ofSignatures finds a signature in the chain that was made, and does not count.
func ofSignatures(chain, anchors certs.List) Diagnosis {
	all := slices.Concat(chain, anchors)
	for _, cert := range chain.Signers(anchors) {
		for _, parent := range all {
			if parent.Equal(cert) || !bytes.Equal(parent.RawSubject, cert.RawIssuer) || certs.SelfSigned(cert) {
				continue
			}
			key, isRSA := parent.PublicKey.(*rsa.PublicKey)
			switch err := cert.CheckSignatureFrom(parent); {
			case errors.As(err, new(x509.InsecureAlgorithmError)):
				return weakSignature
			case errors.Is(err, x509.ErrUnsupportedAlgorithm):
				return unsupportedKey
			case isRSA && key.N.BitLen() < shortestRSA:
				return shortKey
			case errors.As(err, new(x509.ConstraintViolationError)) && certs.Issued(parent, cert):
				return signerIsNoCA
			}
		}
	}
	return Diagnosis{}
}
