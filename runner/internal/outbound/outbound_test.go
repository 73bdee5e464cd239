package outbound

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// The standard library reads the system's CAs once, so this must be the package's only test that uses them.
func TestAPrivateCAIsTrustedBesideThePublicOnes(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusAccepted)
	}))
	defer server.Close()
	// As in the image, with one CA mounted.
	private := filepath.Join(t.TempDir(), "private.crt")
	encoded := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	require.NoError(t, os.WriteFile(private, encoded, 0o600))
	t.Setenv("SSL_CERT_FILE", private)
	t.Setenv("SSL_CERT_DIR", t.TempDir())

	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	answer, err := Post(t.Context(), address, "text/plain", nil)
	require.NoError(t, err)
	assert.True(t, answer.Accepted())

	pool, err := roots()
	require.NoError(t, err)
	var trusted []string
	for root := range bundle.Roots() {
		cert, err := x509.ParseCertificate(root.Certificate)
		require.NoError(t, err)
		if _, err := cert.Verify(x509.VerifyOptions{Roots: pool, CurrentTime: cert.NotBefore}); err == nil {
			trusted = append(trusted, cert.Subject.CommonName)
		}
	}
	assert.Subset(t, trusted, []string{"ISRG Root X1", "DigiCert Global Root G2", "GTS Root R1"})
}
