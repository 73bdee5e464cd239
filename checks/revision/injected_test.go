package revision

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// inject has the container of an app's pod read the Secret root-ca, which its template does not name.
func (c *testCluster) inject(app inmemory.App) (rootCA *corev1.Secret) {
	rootCA = app.Secret.DeepCopy()
	rootCA.Name = "root-ca"
	c.Add(rootCA)
	app.Pod.Spec = *app.Deployment.Spec.Template.Spec.DeepCopy()
	app.Pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name = rootCA.Name
	return rootCA
}

// addTwin adds a pod like the app's. It has no spec, as it would come from a list that samples them.
func (c *testCluster) addTwin(app inmemory.App) *corev1.Pod {
	twin := app.Pod.DeepCopy()
	twin.Name, twin.UID, twin.Spec = app.Pod.Name+"-twin", types.UID("twin"), corev1.PodSpec{}
	c.Add(twin)
	return twin
}

func TestInjectedSourceOutlivesThePodThatShowedIt(t *testing.T) {
	for name, end := range map[string]func(*corev1.Pod){
		"it is terminating":   func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(time.Now())) },
		"its node evicted it": func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed },
	} {
		t.Run(name, func(t *testing.T) {
			c := &testCluster{}
			web := c.optIn("shop", "web")
			rootCA := c.inject(web)
			c.addTwin(web)
			c.baseline(t.Context())
			end(web.Pod)
			rootCA.Data["password"], rootCA.ResourceVersion = []byte("second"), "2"

			result := New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))

			assert.Equal(t, []string{"web warning/InjectedSourceChanged"}, verdictsOf(result))
			assert.Empty(t, forgotten(result))
		})
	}
}

func TestSourceOfAnEarlierTemplateIsNotInjected(t *testing.T) {
	c := &testCluster{}
	web := c.optIn("shop", "web")
	dropped := c.inject(web)
	c.addTwin(web).Spec = web.Deployment.Spec.Template.Spec
	earlier := web.ReplicaSet.DeepCopy()
	earlier.Name, earlier.UID, earlier.Spec.Template.Spec = "web-0", "web-0", web.Pod.Spec
	web.Pod.OwnerReferences[0].Name, web.Pod.OwnerReferences[0].UID = earlier.Name, earlier.UID
	c.Add(earlier)
	c.baseline(t.Context())
	dropped.Data, dropped.ResourceVersion = nil, "2"

	assert.Equal(t, []string{"web ok/Healthy"}, verdictsOf(New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))))
}
