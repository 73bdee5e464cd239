package certs

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks/prose"
)

// Name returns what a reader would call cert, in quotes: its common name, else
// its first DNS name, else its whole subject, else its fingerprint.
func Name(cert *x509.Certificate) string {
	name := cert.Subject.CommonName
	if name == "" && len(cert.DNSNames) > 0 {
		name = cert.DNSNames[0]
	}
	return fmt.Sprintf("%q", cmp.Or(name, cert.Subject.String(), Fingerprint(cert)))
}

// Issuer names who signed cert.
func Issuer(cert *x509.Certificate) string {
	if name := cmp.Or(cert.Issuer.CommonName, cert.Issuer.String()); name != "" {
		return fmt.Sprintf("%q", name)
	}
	if SelfSigned(cert) {
		return "itself"
	}
	return "a CA that has no name"
}

// Fingerprint identifies cert.
func Fingerprint(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return fmt.Sprintf("sha256:%x", sum[:8])
}

// Diff shows a change of a bundle by name and fingerprint, never as base64.
func Diff(before []byte, after List) (lines []string) {
	line := func(sign string, cert *x509.Certificate) string {
		return fmt.Sprintf("%s %s %s, expires %s",
			sign, Name(cert), Fingerprint(cert), cert.NotAfter.UTC().Format(time.DateOnly))
	}
	old := Parse(before)
	if len(old) == 0 && len(before) > 0 {
		lines = append(lines, "- "+prose.Count(len(before), "byte")+" with no certificate")
	}
	for _, cert := range old {
		if !after.Has(cert) {
			lines = append(lines, line("-", cert))
		}
	}
	for _, cert := range after {
		sign := "+"
		if old.Has(cert) {
			sign = " "
		}
		lines = append(lines, line(sign, cert))
	}
	return lines
}
