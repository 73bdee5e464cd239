// Package trust holds the scenarios of the ca-bundle and api-ready checks.
package trust

import (
	"encoding/pem"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.Node, Programs: []string{scenario.Driftmend}})
}

const caBundle = "ca-bundle"

// placeholder is what Cg== decodes to.
var placeholder = []byte("\n")

// backend is the Service "api", served from the test process with the
// certificate in the Secret "tls".
type backend struct {
	*scenario.LocalBackend
	service  objects.ServiceRef
	ca, leaf *pki.Cert
}

func newBackend(s *scenario.Scenario, caOptions ...pki.Option) backend {
	b := backend{service: s.Service("api"), ca: pki.NewCA("api-ca", caOptions...)}
	b.leaf = b.ca.Issue(b.service.DNSNames())
	s.Secret("tls", objects.TLSData(b.leaf))
	b.LocalBackend = s.LocalBackend("api", b.leaf)
	return b
}

func newAPI(s *scenario.Scenario, bundle []byte) *apiregistrationv1.APIService {
	api := objects.APIService(s.Service("api"), bundle)
	s.Create(api)
	return api
}

func target(holder objects.Object) string {
	kind := checks.Kind(holder.GetObjectKind().GroupVersionKind().Kind)
	return conf.HolderRef{Kind: kind, Name: holder.GetName()}.String()
}

// bySecret lists holder with the Secret "tls".
func bySecret(s *scenario.Scenario, holder objects.Object) string {
	return s.Config("caBundles: [{target: %s, secret: $NS/tls}]", target(holder))
}

// admits asks the webhook of objects.ValidatingWebhook, and creates nothing.
func admits(t *testing.T, s *scenario.Scenario) bool {
	_, err := s.Cluster.Kube.CoreV1().ConfigMaps(s.Namespace).
		Create(t.Context(), objects.ConfigMap("probe", nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil
}

func assertBundle(t *testing.T, got []byte, want ...*pki.Cert) {
	t.Helper()
	assert.Equal(t, string(pki.Bundle(want...)), string(got))
}

func certificatesIn(bundle []byte) (n int) {
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		n++
	}
	return n
}
