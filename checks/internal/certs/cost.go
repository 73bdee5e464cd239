package certs

import (
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"slices"
)

// These bound the signatures that are verified to find out which certificates of a list have signed which.
// The public roots are about 150 certificates, and as many pairs.
const (
	maxCertificates = 1000
	// maxPairs counts the pairs in which one's subject is the other's issuer.
	maxPairs = 2048
	// maxRSABits is what Go accepts in a handshake.
	maxRSABits = 8192
)

// CheckCost returns an error if the list would take too long to sort into chains.
func (l List) CheckCost() error {
	subjects, pairs := map[string]int{}, 0
	for _, cert := range l {
		subjects[string(cert.RawSubject)]++
	}
	for _, cert := range l {
		pairs += subjects[string(cert.RawIssuer)]
	}
	hasHugeKey := func(cert *x509.Certificate) bool {
		key, isRSA := cert.PublicKey.(*rsa.PublicKey)
		return isRSA && key.N.BitLen() > maxRSABits
	}
	switch {
	case len(l) > maxCertificates:
		return fmt.Errorf("it holds %d certificates, and may hold at most %d", len(l), maxCertificates)
	case pairs > maxPairs:
		return fmt.Errorf("so many of its certificates have the same name that %d signatures would need verifying, "+
			"and the limit is %d", pairs, maxPairs)
	case slices.ContainsFunc(l, hasHugeKey):
		return fmt.Errorf("it holds an RSA key of more than %d bits", maxRSABits)
	}
	return nil
}
