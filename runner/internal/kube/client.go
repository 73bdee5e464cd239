// Package kube is driftmend's client of the API server. It addresses every kind
// by a fixed path, and never asks discovery.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
)

// Options configures a Client.
type Options struct {
	// Timeout bounds each request.
	Timeout time.Duration
	// Routes are the ways to reach an endpoint for a handshake, in order.
	Routes []Route
}

// API is all that the engine asks of a cluster. Tests put an in-memory one in its place.
type API interface {
	checks.Cluster
	Writer(dryRun bool) Writer
}

// Client implements API.
type Client struct {
	Options
	config      *rest.Config
	http        *http.Client
	rest        *rest.RESTClient
	scheme      *runtime.Scheme
	params      runtime.ParameterCodec
	credentials *credentials
	// streams bounds the connections into pods through the API server, and dials
	// those that go straight to an address, however checks nest their work.
	streams, dials chan struct{}
	crds           *crds
}

var _ API = (*Client)(nil)

// New returns a client. It sends no request.
func New(config *rest.Config, options Options) (*Client, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		admissionv1.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, appsv1.AddToScheme,
		coordinationv1.AddToScheme, corev1.AddToScheme, discoveryv1.AddToScheme, policyv1.AddToScheme,
		batchv1.AddToScheme, rbacv1.AddToScheme, checks.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeJSON
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	credentials, err := newCredentials(config)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	httpClient = &http.Client{
		Transport: credentials.guard(cmp.Or(httpClient.Transport, http.DefaultTransport)), Timeout: httpClient.Timeout,
		// Backends answer through the API server. A redirect of theirs must not take our credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	// Probes go around the throttle: they wait for a backend, and not for the API server.
	throttled := *httpClient
	throttled.Transport = newThrottle().guard(metering(httpClient.Transport))
	restClient, err := rest.RESTClientForConfigAndClient(config, &throttled)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", config.Host, err)
	}
	return &Client{
		Options: options, config: config, http: httpClient, rest: restClient, scheme: scheme,
		credentials: credentials, crds: newCRDs(), params: runtime.NewParameterCodec(scheme),
		streams: make(chan struct{}, 2*parallel.Limit), dials: make(chan struct{}, 16*parallel.Limit),
	}, nil
}

// request is never retried by client-go: reads are retried here, and a write
// only after the engine has observed again.
func (c *Client) request(method string, object checks.Object) *rest.Request {
	request := c.collection(method, object.Kind.Resource(), object.Namespace)
	if object.Name != "" {
		request = request.Name(object.Name)
	}
	return request
}

func (c *Client) collection(method string, resource schema.GroupVersionResource, namespace string) *rest.Request {
	prefix := "/apis/" + resource.Group
	if resource.Group == "" {
		prefix = "/api"
	}
	return c.rest.Verb(method).AbsPath(prefix, resource.Version).MaxRetries(0).
		NamespaceIfScoped(namespace, namespace != "").Resource(resource.Resource)
}

func failed(verb string, object checks.Object, subresource string, err error) error {
	if err == nil || errors.As(err, new(*checks.RequestError)) {
		return err
	}
	return &checks.RequestError{Access: checks.Access{Verb: verb, Object: object, Subresource: subresource}, Err: err}
}

// Refused reports whether the API server answered a request with a refusal that
// asking again would not change.
func Refused(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) || Outdated(err) {
		return false
	}
	code := status.Status().Code
	final := code < http.StatusInternalServerError &&
		code != http.StatusTooManyRequests && code != http.StatusRequestTimeout
	return final || UnderSeveralBudgets(err)
}

// UnderSeveralBudgets reports whether an eviction failed because more than one
// PodDisruptionBudget selects the pod. That is permanent, but comes as a bare 500.
func UnderSeveralBudgets(err error) bool {
	return apierrors.IsInternalError(err) && strings.Contains(err.Error(), "more than one PodDisruptionBudget")
}

// Outdated reports whether a write failed because the object has changed, come
// or gone since it was read.
func Outdated(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// MayHaveLanded is false only where the answer to a write rules it out.
func MayHaveLanded(err error) bool {
	return !Refused(err) && !Outdated(err) && !apierrors.IsTooManyRequests(err) &&
		!errors.Is(err, checks.ErrNotListening) && !errors.Is(err, checks.ErrCredentials)
}

// read calls try until it gets an answer, or has failed for a few seconds.
func (c *Client) read(ctx context.Context, try func(context.Context) error) error {
	const tries, throttledTries = 5, 10
	backoff := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: throttledTries}
	for n := 1; ; n++ {
		tryCtx, cancel := context.WithTimeout(ctx, c.Timeout)
		err := try(tryCtx)
		cancel()
		limit, pause := tries, backoff.Step()
		if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
			limit, pause = throttledTries, time.Duration(seconds)*time.Second
		}
		final := Refused(err) || apierrors.IsNotFound(err) || errors.Is(err, checks.ErrCredentials)
		if err == nil || final || errors.Is(err, errNotKubernetes) || n >= limit {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
	}
}
