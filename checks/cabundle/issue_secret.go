package cabundle

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/owners"
	"github.com/driftmend/driftmend/checks/prose"
)

// issuedAnnotation marks a Secret that driftmend made, or has renewed after adopting it.
const issuedAnnotation = "driftmend.io/issued"

const hintKeys = "set issue.keys to what the pods read: tls for tls.crt and tls.key, or certgen for cert and key"

// stagedKeys hold the next certificate until every bundle trusts it. Kept in the
// Secret, it outlives a killed run, and the Secret's resourceVersion makes
// concurrent runs agree on it. No name ends in .crt or .key, since some servers
// load every such file in their directory.
var stagedKeys = checks.CertificateKeys{CA: "driftmend-next-ca", Cert: "driftmend-next-cert", Key: "driftmend-next-key"}

// secretKeepers mark their Secrets with an annotation, and need not set an owner.
var secretKeepers = []struct{ name, annotation string }{
	{"cert-manager", certificateName},
	{"OpenShift's service CA", "service.beta.openshift.io/originating-service-name"},
	{"OpenShift's service CA", "service.alpha.openshift.io/originating-service-name"},
}

func isIssued(secret *corev1.Secret) bool { return secret.Annotations[issuedAnnotation] == "true" }

// keeperOf names the controller that keeps a Secret, or returns "".
func keeperOf(annotations map[string]string, refs []metav1.OwnerReference) string {
	for _, candidate := range secretKeepers {
		if annotations[candidate.annotation] != "" {
			return candidate.name
		}
	}
	if len(refs) > 0 {
		return refs[0].Kind + " " + refs[0].Name
	}
	return ""
}

// refusal returns why driftmend may not write a Secret that exists, or nil.
func (i Issue) refusal(secret *corev1.Secret) *sourceFault {
	switch keeper := keeperOf(secret.Annotations, secret.OwnerReferences); {
	case keeper != "":
		return &sourceFault{
			ReasonSecretNotOurs, "it belongs to " + keeper + ", so driftmend does not write it, even under adopt",
			"remove issue and leave renewals to its owner, or name another Secret",
		}
	case secret.Immutable != nil && *secret.Immutable:
		return &sourceFault{ReasonSecretImmutable, "it is immutable, so its certificate cannot be renewed",
			"delete it, and driftmend fix makes a new one; then replace the pods that mounted it"}
	case !isIssued(secret) && !i.Adopt:
		return &sourceFault{ReasonSecretNotOurs, "driftmend did not make it, and so does not write it",
			"set adopt: true under issue to hand it over, and stop whatever made it from writing it again"}
	case secret.Type != corev1.SecretTypeOpaque && secret.Type != layouts[i.layout()].secretType:
		return &sourceFault{
			checks.ReasonSourceInvalid,
			fmt.Sprintf("it has the type %s, which does not go with keys: %s", secret.Type, i.layout()),
			"use keys: tls for a Secret of the type kubernetes.io/tls, or name another Secret",
		}
	}
	others := maps.Clone(secret.Data)
	delete(others, stagedKeys.Cert)
	if _, key := leafIn(others, ""); key != "" && len(secret.Data[i.keys().Cert]) == 0 {
		return &sourceFault{
			checks.ReasonSourceInvalid,
			fmt.Sprintf("its certificate is in %s, and pods would not load one that is issued into %s", key, i.keys().Cert),
			hintKeys,
		}
	}
	if stray := strayPrivateKey(secret.Data, i.keys()); stray != "" {
		return &sourceFault{
			checks.ReasonSourceInvalid,
			fmt.Sprintf("its private key is in %s, and pods would not load one that is issued into %s", stray, i.keys().Key),
			"copy it to " + i.keys().Key + ", and have the pods read it there",
		}
	}
	return nil
}

// strayPrivateKey names the key that holds the certificate's private key, if the one that should does not.
func strayPrivateKey(data map[string][]byte, keys checks.CertificateKeys) string {
	holdsIt := func(key string) bool {
		_, err := tls.X509KeyPair(data[keys.Cert], data[key])
		return err == nil && key != stagedKeys.Key
	}
	if holdsIt(keys.Key) {
		return ""
	}
	all := slices.Sorted(maps.Keys(data))
	if i := slices.IndexFunc(all, holdsIt); i >= 0 {
		return all[i]
	}
	return ""
}

// storedCertificate is what one set of a Secret's keys holds.
type storedCertificate struct {
	material
	// due is why it must be replaced, or nil.
	due *sourceFault
}

// readCertificate judges the certificate under keys, whose CA is somewhere in caData.
func readCertificate(
	data map[string][]byte, keys checks.CertificateKeys, caData map[string][]byte, hosts []string, now time.Time,
) storedCertificate {
	host := ""
	if len(hosts) > 0 {
		host = hosts[0]
	}
	c := storedCertificate{material: readMaterial(map[string][]byte{keys.Cert: data[keys.Cert]}, caData, "", host, now)}
	if c.leaf == nil || c.fault != nil {
		c.due = cmp.Or(c.fault, &sourceFault{
			reason: checks.ReasonSourceInvalid, message: keys.Cert + " holds no serving certificate",
		})
		c.material = material{fault: c.due}
		return c
	}
	ending := c.signers().FirstToExpire()
	lacking := slices.DeleteFunc(slices.Clone(hosts), c.covers)
	switch _, err := tls.X509KeyPair(data[keys.Cert], data[keys.Key]); {
	case len(lacking) > 0:
		c.due = &sourceFault{
			reason: ReasonNameMismatch, message: "the certificate in " + keys.Cert + " does not name " + prose.List(lacking),
		}
	case err != nil:
		c.due = &sourceFault{
			reason:  checks.ReasonSourceInvalid,
			message: keys.Key + " does not hold the private key of the first certificate in " + keys.Cert,
		}
	case ending.NotAfter.Sub(now) < ending.NotAfter.Sub(ending.NotBefore)/3:
		c.due = &sourceFault{
			reason: ReasonRenewalDue,
			message: fmt.Sprintf("the certificate %s expires at %s, and has less than a third of its life left",
				certs.Name(ending), prose.Time(ending.NotAfter)),
		}
	}
	return c
}

// signers returns the leaf, and each certificate of the Secret that lies between it and its CA, or is that CA.
func (c storedCertificate) signers() certs.List {
	path, above := slices.Clone(c.leaf[:1]), slices.Concat(c.intermediates, c.cas[0].roots)
	for n := 0; n < len(path); n++ {
		parents := above.Where(func(parent *x509.Certificate) bool {
			return !path.Has(parent) && certs.Issued(parent, path[n])
		})
		path = append(path, parents...)
	}
	return path
}

// readStaged judges the certificate that waits to replace the live one.
func readStaged(secret *corev1.Secret, hosts []string, now time.Time) storedCertificate {
	c := readCertificate(secret.Data, stagedKeys, map[string][]byte{stagedKeys.CA: secret.Data[stagedKeys.CA]}, hosts, now)
	// The time of the write is by the API server's clock, which is the one that must accept the certificate.
	stored := lastWrite(secret, stagedKeys.Cert)
	if c.due == nil && !stored.IsZero() && c.leaf[0].NotBefore.After(stored) {
		c.due = &sourceFault{reason: checks.ReasonSourceInvalid, message: fmt.Sprintf(
			"it is valid from %s, and the API server stored it at %s, so the clock of the run that made it is ahead",
			prose.Time(c.leaf[0].NotBefore), prose.Time(stored),
		)}
	}
	return c
}

// lastWrite returns the time of the last write by the manager that owns a key, or zero if none is recorded.
func lastWrite(secret *corev1.Secret, key string) time.Time {
	hasKey := func(_ string, fields []byte) bool { return bytes.Contains(fields, []byte(`"f:`+key+`"`)) }
	return owners.Newest(secret.ManagedFields, hasKey).At
}
