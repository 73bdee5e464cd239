package revision

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

func TestAnnotationsOfANamespace(t *testing.T) {
	const list, get = "list namespaces", "get Namespace shop"
	ignore := map[string]string{checks.IgnoreAnnotation: "true"}
	for name, test := range map[string]struct {
		annotations    map[string]string
		fails          error
		want, requests []string
		hint           string
	}{
		"ignore": {annotations: ignore, want: []string{"web skipped/Ignored"}, requests: []string{list}},
		"the gate's": {
			annotations: map[string]string{apps.PausedAnnotation: "true", apps.WindowsAnnotation: "[]"},
			want:        []string{"web drifted/SourceChanged"},
			requests:    []string{list},
		},
		"misspelt": {
			annotations: map[string]string{"driftmend.io/pause": "true"},
			want:        []string{"shop warning/UnknownAnnotation", "web drifted/SourceChanged"},
			requests:    []string{list}, hint: "did you mean driftmend.io/paused?",
		},
		"a workload's": {
			annotations: map[string]string{apps.ResumeAnnotation: "1"},
			want:        []string{"shop warning/UnknownAnnotation", "web drifted/SourceChanged"},
			requests:    []string{list}, hint: "put driftmend.io/resume on the workload",
		},
		"forbidden": {
			annotations: ignore, fails: apierrors.NewForbidden(corev1.Resource("namespaces"), "", errors.New("no")),
			want: []string{"web drifted/SourceChanged"}, requests: []string{list},
		},
		"unreachable": {
			annotations: ignore, fails: errors.New("down"),
			want: []string{"web unknown/Unreachable"}, requests: []string{list, get},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := &testCluster{}
			web := c.optIn("shop", "web")
			c.baseline(t.Context())
			changeSecret(web)
			c.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Annotations: test.annotations}})
			c.Before(func(request string) error {
				if strings.Contains(request, "amespace") {
					return test.fails
				}
				return nil
			})

			result := New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))

			assert.Equal(t, test.want, verdictsOf(result))
			assert.Equal(t, test.requests, c.requestsFor("amespace"))
			assert.Empty(t, forgotten(result))
			if test.hint != "" {
				assert.Equal(t, test.hint, result.Findings[0].Hint)
			}
		})
	}
}

func TestRecordsOfAnExcludedNamespaceStayWhileItHasWorkloads(t *testing.T) {
	c := &testCluster{}
	c.optIn("shop", "web")
	deleted := c.optIn("shop-test", "web")
	c.baseline(t.Context())
	scope := checks.Scope{Exclude: []string{"shop*"}}

	assert.Equal(t, checks.Result{Remember: checks.Records{}}, New(Options{}).Observe(t.Context(), c.env(scope)))

	c.Delete(deleted.Deployment)
	assert.Equal(t, []checks.Object{secretOf(deleted)}, forgotten(New(Options{}).Observe(t.Context(), c.env(scope))))
}
