package kube

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/pager"

	"github.com/driftmend/driftmend/checks"
)

// Get implements checks.Cluster.
func (c *Client) Get(ctx context.Context, object checks.Object, into runtime.Object) error {
	return failed("get", object, "", c.read(ctx, func(ctx context.Context) error {
		return c.request(http.MethodGet, object).Do(ctx).Into(into)
	}))
}

// List implements checks.Cluster.
func (c *Client) List(ctx context.Context, query checks.Query, each func(runtime.Object)) error {
	all := checks.Object{Kind: query.Kind, Namespace: query.Namespace}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page, err := c.scheme.New(query.Kind.Resource().GroupVersion().WithKind(string(query.Kind) + "List"))
		if err != nil {
			return nil, err
		}
		return page, c.read(ctx, func(ctx context.Context) error {
			return c.request(http.MethodGet, all).SpecificallyVersionedParams(&options, c.params, corev1.SchemeGroupVersion).Do(ctx).Into(page)
		})
	})
	pages.PageSize, pages.PageBufferSize = 250, 0
	if query.Kind == checks.CRD {
		// One schema can weigh a megabyte, and ten times that once decoded.
		pages.PageSize = 10
	}

	options := metav1.ListOptions{LabelSelector: query.Labels}
	if query.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, query.Name).String()
	}
	// When a list expires half way it starts over, past what was delivered.
	const tries = 4
	delivered := sets.New[types.UID]()
	for n := 1; ; n++ {
		err := pages.EachListItem(ctx, options, func(item runtime.Object) error {
			if uid := item.(metav1.Object).GetUID(); !delivered.Has(uid) {
				delivered.Insert(uid)
				each(item)
			}
			return nil
		})
		if expired := apierrors.IsResourceExpired(err) || apierrors.IsGone(err); !expired || n == tries {
			return failed("list", all, "", err)
		}
	}
}
