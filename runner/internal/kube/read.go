package kube

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
)

// errNotKubernetes keeps an answer such as {} from passing for an empty cluster.
var errNotKubernetes = errors.New("the answer is not what a Kubernetes API server sends")

// Get implements checks.Cluster.
func (c *Client) Get(ctx context.Context, object checks.Object, into runtime.Object) error {
	return failed("get", object, "", c.read(ctx, func(ctx context.Context) error {
		err := c.request(http.MethodGet, object).Do(ctx).Into(into)
		if named, hasName := into.(metav1.Object); err == nil && hasName && named.GetName() != object.Name {
			return errNotKubernetes
		}
		return err
	}))
}

// List implements checks.Cluster.
func (c *Client) List(ctx context.Context, query checks.Query, each func(runtime.Object)) error {
	if query.Kind.Custom() && query.Kind.IsWorkload() {
		return c.crds.listIfInstalled(ctx, query.Kind, func() error { return c.list(ctx, query, each) })
	}
	return c.list(ctx, query, each)
}

func (c *Client) list(ctx context.Context, query checks.Query, each func(runtime.Object)) error {
	// When a list expires half way it starts over, and skips what was delivered.
	const tries = 4
	delivered := sets.New[types.UID]()
	for n := 1; ; n++ {
		err := c.listOnce(ctx, query, func(item runtime.Object) {
			if uid := item.(metav1.Object).GetUID(); !delivered.Has(uid) {
				delivered.Insert(uid)
				each(item)
			}
		})
		if expired := apierrors.IsResourceExpired(err) || apierrors.IsGone(err); !expired || n == tries {
			return failed("list", checks.Object{Kind: query.Kind, Namespace: query.Namespace}, "", err)
		}
	}
}

// metadataList asks for the metadata of items alone, which is all that StatusOnly leaves of a
// Secret. In protobuf, such an item decodes as an object of any kind.
const metadataList = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

func (c *Client) listOnce(ctx context.Context, query checks.Query, each func(runtime.Object)) error {
	resource := query.Kind.Resource()
	resource.Version = cmp.Or(query.Version, resource.Version)
	options := listOptions(query)
	for {
		var (
			p        page
			body     []byte
			tooLarge bool
		)
		if err := c.read(ctx, func(ctx context.Context) (err error) {
			request := c.collection(http.MethodGet, resource, query.Namespace).
				SpecificallyVersionedParams(&options, c.params, corev1.SchemeGroupVersion)
			if query.StatusOnly && query.Kind == checks.Secret {
				request.SetHeader("Accept", metadataList+","+c.config.AcceptContentTypes)
			}
			body, tooLarge, err = readPage(ctx, request, options.Limit)
			if err == nil && !tooLarge {
				p, err = c.newPage(query, body)
			}
			return err
		}); err != nil {
			return err
		}
		if tooLarge {
			options.Limit = fewestItems
			continue
		}
		if err := p.each(each); err != nil || p.next == "" {
			return err
		}
		options.Continue, options.Limit = p.next, pageLimit(query.Kind, p.itemBytes)
	}
}

// The API server cuts pages by the number of items, and anyone can make objects of a megabyte each.
const (
	maxPageBytes = 8 << 20
	// fewestItems fit a page whatever their size.
	fewestItems = 4
)

// readPage gives up on a page that is too large, unless it has the fewest items already.
func readPage(ctx context.Context, request *rest.Request, items int64) (body []byte, tooLarge bool, err error) {
	stream, err := request.Stream(ctx)
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, stream.Close()) }()
	if items <= fewestItems {
		body, err = io.ReadAll(stream)
		return body, false, err
	}
	body, err = io.ReadAll(io.LimitReader(stream, maxPageBytes+1))
	return body, len(body) > maxPageBytes, err
}

func listOptions(query checks.Query) metav1.ListOptions {
	options := metav1.ListOptions{
		LabelSelector: query.Labels, FieldSelector: query.Fields, Limit: pageLimit(query.Kind, 0),
	}
	if query.Name != "" {
		options.FieldSelector = fields.OneTermEqualSelector(metav1.ObjectNameField, query.Name).String()
	}
	return options
}

// pageLimit returns how many items to ask for, given the mean size of those on
// the last page, or 0 if that is not known. A page is held in memory whole, and
// one Deployment weighs anything from 1 to 50 kB.
func pageLimit(kind checks.Kind, itemBytes int) int64 {
	const (
		pageBytes             = 1 << 20
		forCRDs, unsure, most = 10, 100, 250
	)
	switch {
	case kind == checks.CRD:
		// One schema can weigh a megabyte, however small those before it were.
		return forCRDs
	case itemBytes == 0:
		return unsure
	}
	return int64(min(max(pageBytes/itemBytes, fewestItems), most))
}
