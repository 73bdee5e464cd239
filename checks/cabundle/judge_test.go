package cabundle

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
)

// trappedCluster has two webhooks and no Services, and panics on a read of the Service "trap".
type trappedCluster struct{ checks.Cluster }

func (trappedCluster) List(_ context.Context, query checks.Query, each func(runtime.Object)) error {
	for _, name := range []string{"trap", "other"} {
		if query.Kind == checks.ValidatingWebhooks {
			service := &admissionv1.ServiceReference{Namespace: "shop", Name: name}
			each(&admissionv1.ValidatingWebhookConfiguration{
				ObjectMeta: metav1.ObjectMeta{Name: name},
				Webhooks: []admissionv1.ValidatingWebhook{{
					Name: name + ".example.com", ClientConfig: admissionv1.WebhookClientConfig{Service: service},
				}},
			})
		}
	}
	return nil
}

func (trappedCluster) Get(_ context.Context, object checks.Object, _ runtime.Object) error {
	if object.Name == "trap" {
		panic("sprung")
	}
	return apierrors.NewNotFound(schema.GroupResource{}, object.Name)
}

func TestAHolderThatCannotBeJudgedStopsNoOther(t *testing.T) {
	env := checks.Env{Cluster: trappedCluster{}, Cache: &sync.Map{}}
	result := New(Options{Audit: true, StrictAudit: true}).Observe(t.Context(), env)

	reasons := map[string]checks.Reason{}
	for _, finding := range result.Findings {
		reasons[finding.Object.Name] = finding.Reason
	}
	assert.Equal(t, map[string]checks.Reason{"trap": ReasonNotJudged, "other": ReasonBackendMissing}, reasons)
}
