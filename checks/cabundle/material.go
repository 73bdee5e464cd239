package cabundle

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/prose"
)

// Certificates are told apart by what they are. These names, the commonest
// first, only decide between two that would both do.
var (
	caKeys   = []string{"ca.crt", "ca", "ca-cert.pem", "caCert.pem"}
	leafKeys = []string{corev1.TLSCertKey, "cert", "server-cert.pem", "serverCert.pem"}
)

// material is the public part of a serving Secret, and of a CA that lies apart from it.
type material struct {
	// leaf is the chain that pods will serve. A source with only a CA has none.
	leaf certs.List
	// stored is every certificate in the serving Secret. A server may choose among several leaves.
	stored certs.List
	// cas holds the one CA that verifies leaf or, with no leaf, the CA of each key.
	cas []caKey
	// intermediates are the other CAs. One is written only for a server that does not send it.
	intermediates certs.List
	// fault is why it cannot repair a bundle. There are no cas then.
	fault *sourceFault
}

// caKey is the topmost certificates in one key of a source.
type caKey struct {
	key   string
	roots certs.List
}

// sourceFault is why a source cannot repair a bundle.
type sourceFault struct {
	reason        checks.Reason
	message, hint string
}

// keyedCerts is the certificates of a Secret or ConfigMap, by key.
type keyedCerts map[string]certs.List

// parseKeys refuses certificates that would take too long to sort out.
func parseKeys(data map[string][]byte) (keyedCerts, error) {
	parsed := keyedCerts{}
	for key, value := range data {
		parsed[key] = certs.Parse(value)
	}
	if err := parsed.all().CheckCost(); err != nil {
		return nil, err
	}
	return parsed, nil
}

// leafIn is leafFor for a guess, which passes over a source that is beyond the limits.
func leafIn(data map[string][]byte, host string) (chain certs.List, key string) {
	parsed, _ := parseKeys(data)
	return parsed.leafFor(host)
}

// keys returns those of preferred that exist, and then the others by name.
func (k keyedCerts) keys(preferred []string) []string {
	return slices.SortedFunc(maps.Keys(k), func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(preferred, a), rank(preferred, b)), cmp.Compare(a, b))
	})
}

func rank(preferred []string, key string) int {
	if i := slices.Index(preferred, key); i >= 0 {
		return i
	}
	return len(preferred)
}

func (k keyedCerts) all() (all certs.List) {
	for _, key := range k.keys(nil) {
		all = append(all, k[key]...)
	}
	return all
}

// readMaterial finds host's leaf in the serving Secret, and its CA in caData,
// which may be the same Secret. A key that is not empty confines the search for the CA.
func readMaterial(servingData, caData map[string][]byte, key, host string, now time.Time) material {
	serving, servingErr := parseKeys(servingData)
	cas, caErr := parseKeys(caData)
	if err := cmp.Or(servingErr, caErr); err != nil {
		return material{fault: &sourceFault{checks.ReasonSourceInvalid, err.Error(), hintOwnCertificates}}
	}
	leaf, leafKey := serving.leafFor(host)
	if leaf == nil {
		for _, name := range leafKeys {
			if len(servingData[name]) > 0 && len(serving[name]) == 0 {
				return material{
					fault: &sourceFault{checks.ReasonSourceInvalid, name + " holds no certificate that can be parsed", hintReissue},
				}
			}
		}
	} else if now.After(leaf[0].NotAfter) {
		return material{fault: expired(leaf[0], "the certificate in "+leafKey)}
	} else if err := leaf.Unusable("", now); err != nil {
		return material{fault: invalid("the certificate in "+leafKey+" cannot be served", leaf, nil, now, err)}
	}
	m := material{leaf: leaf, stored: serving.all()}
	m.findCA(cas, key, leafKey, now)
	return m
}

// leafFor returns the chain that a server of host would present. If no leaf names
// host it returns another, so that the report can say whose Secret this is.
func (k keyedCerts) leafFor(host string) (chain certs.List, key string) {
	all, best := k.all(), 0
	for _, candidate := range k.keys(leafKeys) {
		for i, cert := range k[candidate] {
			if score := leafScore(cert, host, i == 0, all); score > best {
				best, key, chain = score, candidate, slices.Concat(certs.List{cert}, k[candidate][:i], k[candidate][i+1:])
			}
		}
	}
	return chain, key
}

// leafScore is 0 for what is no leaf, and highest for what suits host best. The
// flag CA:TRUE does not settle it: openssl puts it on self-signed leaves, and
// Knative gives its CA the Service's names.
func leafScore(cert *x509.Certificate, host string, firstInKey bool, all certs.List) int {
	namesHost := cert.VerifyHostname(host) == nil
	namesAService := slices.ContainsFunc(cert.DNSNames, func(name string) bool {
		return strings.Contains(name+".", ".svc.")
	})
	forServers := len(cert.ExtKeyUsage) == 0 || slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	issuedByIt := func(other *x509.Certificate) bool { return certs.Issued(cert, other) && !certs.SelfSigned(other) }
	switch {
	case slices.ContainsFunc(all, issuedByIt):
		return 0
	case namesHost && forServers && !cert.IsCA:
		return 4
	case namesHost && forServers:
		return 3
	case namesHost:
		return 2
	case firstInKey && (namesAService || !isCA(cert) && (len(cert.DNSNames) > 0 || !certs.SelfSigned(cert))):
		return 1
	}
	return 0
}

// isCA also takes a version 1 root, which has no extension to say so.
func isCA(cert *x509.Certificate) bool {
	return cert.IsCA || cert.Version == 1 && certs.SelfSigned(cert)
}

func issuesAny(parent *x509.Certificate, others certs.List) bool {
	return slices.ContainsFunc(others, func(cert *x509.Certificate) bool { return certs.Issued(parent, cert) })
}

// findCA takes roots before intermediates, since an intermediate can change at a
// renewal. For the same reason a leaf that someone else signed is an anchor only
// if key names it.
func (m *material) findCA(source keyedCerts, key, leafKey string, now time.Time) {
	holds := "its keys are " + prose.List(source.keys(nil))
	if len(source) == 0 {
		holds = "it has no keys"
	}
	if key != "" {
		source = keyedCerts{key: source[key]}
	}
	usable := source.all().Where(func(cert *x509.Certificate) bool {
		return key != "" || isCA(cert) || certs.SelfSigned(cert) || issuesAny(cert, m.leaf)
	})
	roots := usable.Where(func(cert *x509.Certificate) bool {
		return certs.SelfSigned(cert) ||
			!slices.ContainsFunc(usable, func(parent *x509.Certificate) bool { return certs.Issued(parent, cert) })
	})
	intermediates := usable.Where(func(cert *x509.Certificate) bool { return cert.IsCA && !roots.Has(cert) })
	m.intermediates = certs.List{}.With(now, intermediates...)

	var fault *sourceFault
	for _, candidate := range source.keys(caKeys) {
		found := source[candidate].Where(roots.Has)
		if len(found) == 0 {
			continue
		}
		ca := caKey{candidate, certs.List{}.With(now, found...)}
		if m.leaf == nil && len(ca.roots) > 0 {
			m.cas = append(m.cas, ca)
			continue
		}
		_, err := ca.roots.Verify(slices.Concat(m.leaf, m.intermediates), "", now)
		if err == nil {
			m.cas = []caKey{ca}
			return
		}
		if first := found.FirstToExpire(); now.After(first.NotAfter) {
			fault = cmp.Or(fault, expired(first, "the CA "+certs.Name(first)+" in "+candidate))
		}
		what := candidate + " does not verify the certificate in " + leafKey
		fault = cmp.Or(fault, invalid(what, slices.Concat(m.leaf, m.intermediates), ca.roots, now, err))
	}
	if len(m.cas) == 0 {
		m.fault = cmp.Or(fault, &sourceFault{
			checks.ReasonSourceInvalid,
			fmt.Sprintf("no CA certificate was found in %s (%s)", cmp.Or(key, "any key"), holds), hintNameCA,
		})
	}
}

const (
	hintOwnCertificates = "keep only this backend's own certificate and its CAs there"
	hintReissue         = "have its issuer renew it; nothing is written until then"
	hintNameCA          = "name the CA that signed it, with ca: NAMESPACE/secret/NAME or NAMESPACE/configmap/NAME, " +
		"or add that CA to the Secret"
)

func expired(cert *x509.Certificate, what string) *sourceFault {
	return &sourceFault{ReasonSourceExpired, what + " expired at " + prose.Time(cert.NotAfter), hintReissue}
}

// invalid explains err, for which anchors do not verify chain.
func invalid(what string, chain, anchors certs.List, now time.Time, err error) *sourceFault {
	if len(chain) > 0 {
		if found, flaw := diagnosis.OfChain(chain, anchors, "", now); flaw != nil {
			return &sourceFault{
				checks.ReasonSourceInvalid, fmt.Sprintf("%s: %s (%s)", what, found.Cause, prose.Quote(flaw.Error())), found.Cure,
			}
		}
	}
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		// Its text goes on to guess at a cause.
		return &sourceFault{checks.ReasonSourceInvalid, what + ": another key signed it", hintNameCA}
	}
	return &sourceFault{checks.ReasonSourceInvalid, what + ": " + prose.Quote(err.Error()), hintNameCA}
}

// covers reports whether the material speaks for host. With no leaf it names no
// Service, and so speaks for any.
func (m material) covers(host string) bool {
	return m.leaf == nil || m.leaf[0].VerifyHostname(host) == nil
}
