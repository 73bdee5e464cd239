package faults

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// markers are values that were planted in Secrets.
type markers []string

// keyMaterial returns a line of a private key.
func keyMaterial(cert *pki.Cert) string { return strings.Split(string(cert.KeyPEM()), "\n")[2] }

// leak returns the first encoding or digest of a marker that text holds.
func (m markers) leak(text string) string {
	for _, marker := range m {
		value := []byte(marker)
		weak, old, strong := md5.Sum(value), sha1.Sum(value), sha256.Sum256(value)
		forms := []string{marker, strings.Trim(fmt.Sprintf("%d", value), "[]")}
		for _, raw := range [][]byte{value, weak[:], old[:], strong[:]} {
			forms = append(forms, hex.EncodeToString(raw)[:16], strings.ToUpper(hex.EncodeToString(raw)[:16]))
			// Within a longer text, base64 can meet a value at three offsets.
			for offset := range 3 {
				forms = append(forms, base64.StdEncoding.EncodeToString(raw[offset:offset+12]),
					base64.URLEncoding.EncodeToString(raw[offset:offset+12]))
			}
		}
		for _, form := range forms {
			if strings.Contains(text, form) {
				return form
			}
		}
	}
	return ""
}

func (m markers) assertAbsent(t *testing.T, text string) {
	t.Helper()
	assert.Empty(t, m.leak(text), "a Secret's value is in:\n%s", text)
}

func TestMarkersAreFoundInAnyEncoding(t *testing.T) {
	m := markers{"a-planted-marker-value"}
	for _, text := range []string{
		fmt.Sprintf("%x", m[0]), fmt.Sprintf("%v", []byte(m[0])), fmt.Sprintf("%x", sha256.Sum256([]byte(m[0]))),
		base64.StdEncoding.EncodeToString([]byte("x" + m[0])), base64.StdEncoding.EncodeToString([]byte("xy" + m[0])),
	} {
		assert.NotEmpty(t, m.leak(text), text)
	}
}

func TestNoSecretValueReachesAnyOutput(t *testing.T) {
	t.Parallel()
	i := newIncident(t, false)
	// A value in the wrong place is what an error message is likeliest to quote.
	i.Secret("misplaced", objects.Data{"tls.crt": i.secrets[0], "ca.crt": i.secrets[1]})
	crd := objects.ConvertingCRD(i.Service("policy"), nil)
	i.Create(crd)
	config := strings.Replace(i.config, "caBundles: [",
		fmt.Sprintf("caBundles: [{target: crd/%s, secret: %s/misplaced}, ", crd.Name, i.Namespace), 1)
	metrics := filepath.Join(t.TempDir(), "metrics.prom")

	for _, command := range [][]string{
		{"init"}, {"check", "-o", "table"}, {"check", "-o", "junit", "--log-format", "json"},
		{"fix", "--dry-run", "-o", "table"},
		{"wait", "--timeout", "3s"}, {"fix", "--metrics-file", metrics}, {"status"}, {"status", "-o", "json"},
	} {
		run := i.Run(config, append(command, "--log-level", "trace")...)
		require.NotEmpty(t, run.Stdout, "%v", command)
		i.secrets.assertAbsent(t, run.Stdout+run.Stderr)
		for _, repair := range slices.Concat(run.Repairs, run.Conflicts) {
			i.secrets.assertAbsent(t, string(repair.Body))
		}
	}

	written, err := os.ReadFile(metrics)
	require.NoError(t, err)
	i.secrets.assertAbsent(t, string(written))
	events, err := i.Cluster.Kube.CoreV1().Events("").
		List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend"})
	require.NoError(t, err)
	require.NotEmpty(t, events.Items)
	i.secrets.assertAbsent(t, events.String())
}
