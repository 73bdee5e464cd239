package kube

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
)

// listPodsFrom lists from a server that pages pods. It also returns the limit of each request.
func listPodsFrom(
	t *testing.T, pods []corev1.Pod, mediaType string, query checks.Query,
) (listed []corev1.Pod, limits []int) {
	t.Helper()
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	encoder := scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		limit, err := strconv.Atoi(r.FormValue("limit"))
		assert.NoError(t, err)
		from, err := strconv.Atoi("0" + r.FormValue("continue"))
		assert.NoError(t, err)
		limits = append(limits, limit)
		list := &corev1.PodList{Items: pods[from:min(from+limit, len(pods))]}
		if from+limit < len(pods) {
			list.Continue = strconv.Itoa(from + limit)
		}
		w.Header().Set("Content-Type", mediaType)
		_ = encoder.Encode(list, w) // The client hangs up on a page that is too large.
	}))
	defer server.Close()
	client, err := New(&rest.Config{Host: server.URL, QPS: -1}, Options{Timeout: time.Minute})
	require.NoError(t, err)
	require.NoError(t, checks.List(t.Context(), client, query, func(pod *corev1.Pod) { listed = append(listed, *pod) }))
	return listed, limits
}

func podsOfSize(count, bytes int) (pods []corev1.Pod) {
	for i := range count {
		pods = append(pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				UID: types.UID(strconv.Itoa(i)), Generation: 3, Labels: map[string]string{"app": "web", "tier": "front"},
				OwnerReferences: []metav1.OwnerReference{{Name: "a"}, {Name: "b"}},
				ManagedFields:   []metav1.ManagedFieldsEntry{{Manager: "kubelet"}},
			},
			Spec:   corev1.PodSpec{NodeName: strings.Repeat("x", bytes)},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		})
	}
	return pods
}

func TestListDeliversEveryPageInEitherEncoding(t *testing.T) {
	pods := podsOfSize(400, 10)
	for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		listed, limits := listPodsFrom(t, pods, mediaType, checks.Query{Kind: checks.Pod})
		assert.Equal(t, pods, listed, mediaType)
		assert.Greater(t, len(limits), 1, mediaType)
	}
}

func TestStatusOnlyLeavesOutManagedFieldsAndAllOfTheSpecButTheNode(t *testing.T) {
	served, want := podsOfSize(1, 10), podsOfSize(1, 10)
	served[0].Spec.Containers = []corev1.Container{{Name: "app"}}
	want[0].ManagedFields = nil

	listed, _ := listPodsFrom(t, served, runtime.ContentTypeProtobuf, checks.Query{Kind: checks.Pod, StatusOnly: true})

	assert.Equal(t, want, listed)
}

func TestPagesOfLargeObjectsAreShorter(t *testing.T) {
	for bytes, want := range map[int][]int{10: {100, 250}, 50_000: {100, 20, 20}} {
		_, limits := listPodsFrom(t, podsOfSize(130, bytes), runtime.ContentTypeProtobuf, checks.Query{Kind: checks.Pod})
		assert.Equal(t, want, limits, "pods of %d bytes", bytes)
	}
}

func TestAnswerThatIsCutShortIsNoShorterList(t *testing.T) {
	list, err := (&corev1.PodList{Items: podsOfSize(2, 10)}).Marshal()
	require.NoError(t, err)
	envelope, err := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{Kind: "PodList"}, Raw: list}).Marshal()
	require.NoError(t, err)

	for length := range len(envelope) {
		if _, items, err := splitList(envelope[:length]); err == nil {
			require.Len(t, items, 2, "cut after %d bytes", length)
		}
	}
}

func TestAPageOfHugeObjectsIsAskedForAgainInParts(t *testing.T) {
	for _, mediaType := range []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON} {
		listed, limits := listPodsFrom(t, podsOfSize(12, 1<<20), mediaType, checks.Query{Kind: checks.Pod})
		assert.Len(t, listed, 12, mediaType)
		assert.Equal(t, []int{100, 4, 4, 4}, limits, mediaType)
	}
}

func TestAServerThatIsNoKubernetesIsNoEmptyCluster(t *testing.T) {
	for _, answer := range []string{"{}", "null", `{"status": "ok"}`} {
		t.Run(answer, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", runtime.ContentTypeJSON)
				_, err := w.Write([]byte(answer))
				assert.NoError(t, err)
			}))
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL, QPS: -1}, Options{Timeout: time.Minute})
			require.NoError(t, err)

			listErr := client.List(t.Context(), checks.Query{Kind: checks.Deployment}, func(runtime.Object) {})
			_, getErr := checks.Get[corev1.Namespace](t.Context(), client, checks.NamespaceObject("shop"))

			assert.ErrorIs(t, listErr, errNotKubernetes)
			assert.Error(t, getErr)
		})
	}
}

func FuzzPagesAreReadOrRefused(f *testing.F) {
	list, err := (&corev1.PodList{Items: podsOfSize(2, 10)}).Marshal()
	require.NoError(f, err)
	envelope, err := (&runtime.Unknown{Raw: list}).Marshal()
	require.NoError(f, err)
	f.Add(envelope)
	client, err := New(&rest.Config{}, Options{})
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, envelope []byte) {
		query := checks.Query{Kind: checks.Pod, StatusOnly: true, SampleSpecs: true}
		p, err := client.newPage(query, slices.Concat(protobufMagic, envelope))
		if items := 0; err == nil && p.each(func(runtime.Object) { items++ }) == nil {
			require.LessOrEqual(t, items, len(envelope)/2)
		}
	})
}
