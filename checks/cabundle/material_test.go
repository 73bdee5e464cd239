package cabundle

import (
	"crypto/x509"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks/internal/certs"
)

func TestReadMaterialFindsTheCAThatVerifies(t *testing.T) {
	ca, other := newCA("ca"), newCA("other")
	leaf, alone := ca.leaf(), sign(nil, "alone", metrics.Host(), year)
	lapsed := sign(nil, "lapsed", "", -day)
	middle := sign(lapsed, "intermediate", "", year)
	privateKey := []byte("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")
	under := sign(ca, "under", "", year)

	for name, test := range map[string]struct {
		data    data
		key     string
		anchors certs.List
	}{
		"ca.crt":      {data: data{"tls.crt": pemOf(leaf), "ca.crt": pemOf(ca)}, anchors: chain(ca)},
		"ca and cert": {data: data{"cert": pemOf(leaf), "ca": pemOf(ca)}, anchors: chain(ca)},
		"ca-cert.pem": {data: data{"server-cert.pem": pemOf(leaf), "ca-cert.pem": pemOf(ca)}, anchors: chain(ca)},
		"caCert.pem":  {data: data{"serverCert.pem": pemOf(leaf), "caCert.pem": pemOf(ca)}, anchors: chain(ca)},
		"an unusual key": {
			data: data{"tls.crt": pemOf(leaf), "ca.crt": pemOf(other), "root": pemOf(ca)}, anchors: chain(ca),
		},
		"the end of tls.crt":  {data: data{"tls.crt": pemOf(leaf, ca)}, anchors: chain(ca)},
		"the CA's own Secret": {data: data{"tls.crt": pemOf(ca)}, anchors: chain(ca)},
		"any names at all":    {data: data{"a": pemOf(ca), "b": pemOf(leaf)}, anchors: chain(ca)},
		"names that mislead":  {data: data{"tls.crt": pemOf(ca), "ca.crt": pemOf(leaf)}, anchors: chain(ca)},
		"a chain in reverse":  {data: data{"chain.pem": pemOf(ca, under, under.leaf())}, anchors: chain(ca)},
		"a root beside an intermediate": {
			data: data{"tls.crt": pemOf(under.leaf(), under), "ca.crt": pemOf(under), "root": pemOf(ca)}, anchors: chain(ca),
		},
		"an intermediate, when asked": {
			data: data{"ca.crt": pemOf(under), "root": pemOf(ca)}, key: "ca.crt", anchors: chain(under),
		},
		"a self-signed leaf": {data: data{"tls.crt": pemOf(alone)}, anchors: chain(alone)},
		"a leaf, when asked": {data: data{"tls.crt": pemOf(leaf)}, key: "tls.crt", anchors: chain(leaf)},
		"a key beside the CA": {
			data: data{"tls.crt": pemOf(leaf), "ca.crt": slices.Concat(privateKey, pemOf(ca))}, anchors: chain(ca),
		},
		"the next CA beside it": {data: data{"tls.crt": pemOf(leaf), "ca.crt": pemOf(other, ca)}, anchors: chain(other, ca)},
		"an expired CA beside": {
			data: data{"tls.crt": pemOf(leaf), "ca.crt": pemOf(sign(nil, "lapsed", "", -day), ca)}, anchors: chain(ca),
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := inSecret(test.data, test.key)
			require.Nil(t, m.fault)
			assert.Equal(t, string(test.anchors.PEM()), string(m.cas[0].roots.PEM()))
		})
	}

	for want, test := range map[string]struct {
		data data
		key  string
	}{
		"no CA certificate was found in any key (it has no keys)":       {},
		"no CA certificate was found in any key (its keys are tls.crt)": {data: data{"tls.crt": pemOf(leaf)}},
		"no CA certificate was found in root": {
			data: data{"tls.crt": pemOf(leaf, ca)}, key: "root",
		},
		"ca.crt does not verify the certificate in tls.crt": {
			data: data{"tls.crt": pemOf(leaf, ca), "ca.crt": pemOf(other)}, key: "ca.crt",
		},
		`the CA "lapsed" in ca.crt expired`: {data: data{"tls.crt": pemOf(middle.leaf(), middle), "ca.crt": pemOf(lapsed)}},
		"its keys are combined.pem, tls.crt": {
			data: data{"tls.crt": pemOf(leaf), "combined.pem": slices.Concat(privateKey, pemOf(leaf))},
		},
		"its keys are cert.pem":        {data: data{"cert.pem": pemOf(leaf)}},
		"tls.crt holds no certificate": {data: data{"tls.crt": privateKey, "ca.crt": pemOf(ca)}},
	} {
		fault := inSecret(test.data, test.key).fault
		require.NotNil(t, fault, want)
		assert.Contains(t, fault.message, want)
	}
}

func TestTheLeafOfEachServiceIsFound(t *testing.T) {
	ca := newCA("ca")
	client := sign(ca, "client", metrics.Host(), year, func(c *x509.Certificate) {
		c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	})
	ours, theirs := ca.leaf(), sign(ca, "leaf", "other.kube-system.svc", year)
	secret := data{"ca.crt": pemOf(ca), "a-client.crt": pemOf(client), "tls.crt": pemOf(theirs), "z.crt": pemOf(ours)}

	assert.Equal(t, chain(ours), inSecret(secret, "").leaf)
	assert.Equal(t, chain(theirs), readMaterial(secret, secret, "", "other.kube-system.svc", now).leaf)
	assert.False(t, readMaterial(secret, secret, "", "third.kube-system.svc", now).covers("third.kube-system.svc"))
}
