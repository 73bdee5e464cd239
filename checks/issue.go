package checks

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// IssueTimeout bounds an Issue that creates its Secret, from the making of its key to that write.
const IssueTimeout = 15 * time.Second

// Issue stores a new CA's certificate, and a leaf with its key, in a Secret. It
// only describes them: no key exists until the engine carries it out.
type Issue struct {
	Secret Object
	// ResourceVersion is empty if the Secret is absent, and is to be created with Type.
	ResourceVersion string
	Type            corev1.SecretType
	Annotations     map[string]string
	// Keys are where the three go. The Secret's other keys stay.
	Keys     CertificateKeys
	DNSNames []string
	Validity time.Duration
	// Bundles must come to hold the new CA. The Secret is not written unless the
	// API server accepts a dry run of each.
	Bundles []IssueBundle
}

// CertificateKeys names the keys of a Secret that hold a CA, a leaf and the leaf's private key.
type CertificateKeys struct{ CA, Cert, Key string }

// IssueBundle is a caBundle that an Issue's CA is to join.
type IssueBundle struct {
	Holder          Object
	ResourceVersion string
	// Path is a JSON pointer, and Keep the certificates that stay there, as PEM.
	Path string
	Keep []byte
	// First has it written, and not only tried, before the Secret is.
	First bool
	// Read returns what the bundle holds now.
	Read func(context.Context, Cluster) ([]byte, error)
}

// Promote moves a certificate from some keys of a Secret to others.
type Promote struct {
	Secret          Object
	ResourceVersion string
	From, To        CertificateKeys
	// Value returns what a key holds. It is a function so that no printed repair shows a private key.
	Value func(key string) []byte
}

func (Issue) isAction()   {}
func (Promote) isAction() {}
