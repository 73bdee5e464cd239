package trust

import (
	"context"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// dueForRenewal leaves a certificate a quarter of its life.
func dueForRenewal() pki.Option {
	return pki.ValidBetween(time.Now().AddDate(0, -9, 0), time.Now().AddDate(0, 3, 0))
}

// issuing lists holders with the Secret "tls". The first entry has settings.
func issuing(s *scenario.Scenario, settings string, holders ...objects.Object) string {
	entries := make([]string, len(holders))
	for i, holder := range holders {
		entries[i], settings = fmt.Sprintf("{target: %s, secret: $NS/tls, %s}", target(holder), settings), ""
	}
	return s.Config("caBundles: [%s]\naudit: false\nrevisions: {enabled: false}\nrestarts: {settle: 0s, soak: 0s}",
		strings.Join(entries, ", "))
}

// tlsSecret reads the Secret "tls".
func tlsSecret(s *scenario.Scenario) *corev1.Secret {
	secret := objects.Secret("tls", nil)
	s.Get(secret)
	secret.Kind = "Secret"
	return secret
}

func keysOf(secret *corev1.Secret) []string { return slices.Sorted(maps.Keys(secret.Data)) }

// assertRenewed asserts that the Secret has one certificate, and every bundle its CA alone.
func assertRenewed(t *testing.T, s *scenario.Scenario, holders ...objects.Object) {
	t.Helper()
	secret := tlsSecret(s)
	assert.Equal(t, []string{"ca.crt", "tls.crt", "tls.key"}, keysOf(secret))
	assert.WithinDuration(t, time.Now().Add(8760*time.Hour),
		pki.Load(secret.Data["tls.crt"], secret.Data["tls.key"]).X509.NotAfter, time.Hour)
	assert.Equal(t, 1, certificatesIn(secret.Data["ca.crt"]))
	for _, holder := range holders {
		s.Get(holder)
		for _, bundle := range objects.CABundles(holder) {
			assert.Equal(t, string(secret.Data["ca.crt"]), string(*bundle), holder.GetName())
		}
	}
}

// reloadAtOnce has a local backend serve whatever the Secret "tls" holds, with none
// of the kubelet's delay. All the while, each holder must verify what is served,
// with at most two CAs. stop returns how many new certificates were served.
func reloadAtOnce(
	t *testing.T, s *scenario.Scenario, b backend, certKey, keyKey string, holders ...objects.Object,
) (stop func() int) {
	served, loads := b.leaf, 0
	var copies []objects.Object
	for _, holder := range holders {
		copies = append(copies, holder.DeepCopyObject().(objects.Object))
	}
	stopLoop := s.Meanwhile(50*time.Millisecond, func(ctx context.Context, client objects.Client) error {
		switch secret, err := s.Cluster.Kube.CoreV1().Secrets(s.Namespace).Get(ctx, "tls", metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
		case err != nil:
			return err
		case string(secret.Data[certKey]) != string(served.PEM()):
			served, loads = pki.Load(secret.Data[certKey], secret.Data[keyKey]), loads+1
			for _, endpoint := range b.Endpoints {
				endpoint.SetCertificate(served)
			}
		}
		for _, holder := range copies {
			if err := client.Get(ctx, holder); err != nil {
				return err
			}
			bundle, roots := *objects.CABundles(holder)[0], x509.NewCertPool()
			roots.AppendCertsFromPEM(bundle)
			if _, err := served.X509.Verify(x509.VerifyOptions{Roots: roots, DNSName: b.service.DNSNames()[0]}); err != nil {
				return fmt.Errorf("%s: %w", target(holder), err)
			}
			assert.LessOrEqual(t, certificatesIn(bundle), 2, target(holder))
		}
		return nil
	})
	return func() int {
		stopLoop()
		return loads
	}
}

// newDueBackend is newBackend with two endpoints, and a certificate that is due.
func newDueBackend(s *scenario.Scenario) backend {
	b := backend{service: s.Service("api"), ca: pki.NewCA("old-ca")}
	b.leaf = b.ca.Issue(b.service.DNSNames(), dueForRenewal())
	s.Secret("tls", objects.TLSData(b.leaf))
	b.LocalBackend = s.LocalBackend("api", b.leaf, b.leaf)
	return b
}

// newHolders makes a webhook and an aggregated API that trust the backend.
func newHolders(s *scenario.Scenario, b backend) (webhook, api objects.Object) {
	hook, service := objects.ValidatingWebhook(b.service, b.ca.PEM()), newAPI(s, b.ca.PEM())
	s.Create(hook)
	s.WaitAvailable(service)
	return hook, service
}
