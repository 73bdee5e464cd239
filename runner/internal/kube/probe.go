package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
)

// backendTimeout is how long a backend gets to answer a GET through the API
// server, which by itself would wait 30 seconds for one behind a firewall.
const backendTimeout = 5 * time.Second

// Request implements checks.Cluster.
func (c *Client) Request(ctx context.Context, path string) (checks.Reply, error) {
	reply, _, err := c.probe(ctx, backendTimeout, http.MethodGet, c.rest.Get().AbsPath(path).URL(), nil)
	if err == nil && reply.Code == http.StatusForbidden && bytes.Contains(reply.Body, []byte("cannot get path")) {
		err = fmt.Errorf("GET %s: forbidden: missing the rule {nonResourceURLs: [%s], verbs: [get]}, "+
			"which system:discovery grants", path, path)
	}
	return reply, err
}

// Proxy implements checks.Cluster.
func (c *Client) Proxy(ctx context.Context, service checks.Object, port int32) (checks.Reply, error) {
	access := checks.Access{Verb: "get", Object: service, Subresource: "proxy"}
	named := service.Sibling(checks.Service, fmt.Sprintf("https:%s:%d", service.Name, port))
	target := c.request(http.MethodGet, named).SubResource("proxy").URL()
	// Without the slash, the API server answers with a redirect and dials nothing.
	target.Path += "/"
	reply, header, err := c.probe(ctx, backendTimeout, http.MethodGet, target, nil)
	if err == nil && reply.Code >= http.StatusBadRequest && header.Get("Audit-Id") == "" {
		// The API server sets this header on all that it answers or passes on.
		err = fmt.Errorf("something in front of the API server answered %d", reply.Code)
	}
	return reply, deniedOr(access, reply, err)
}

// DryRunCreate implements checks.Cluster.
func (c *Client) DryRunCreate(
	ctx context.Context, resource schema.GroupVersionResource, namespace string, object []byte,
) (checks.Reply, error) {
	access := checks.Access{Verb: "create", Object: checks.Object{Namespace: namespace}, Custom: resource.GroupResource()}
	target := c.collection(http.MethodPost, resource, namespace).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", checks.FieldManager).URL()
	reply, _, err := c.probe(ctx, c.Timeout, http.MethodPost, target, object)
	return reply, deniedOr(access, reply, err)
}

// deniedOr returns an error if there is one, or if the reply is RBAC's refusal of access.
func deniedOr(access checks.Access, reply checks.Reply, err error) error {
	if err != nil {
		return &checks.RequestError{Access: access, Err: err}
	}
	var status metav1.Status
	if reply.Code == http.StatusForbidden && json.Unmarshal(reply.Body, &status) == nil {
		refusal := &checks.RequestError{Access: access, Err: &apierrors.StatusError{ErrStatus: status}}
		if refusal.Denied() {
			return refusal
		}
	}
	return nil
}

// probe sends a request whose failure is itself the answer, and so is not
// repeated. It goes around client-go's requests, which hide the plain-text body
// in which the API server explains a 503. A longer body than maxOutput is cut off.
func (c *Client) probe(
	ctx context.Context, limit time.Duration, method string, target *url.URL, body []byte,
) (reply checks.Reply, header http.Header, err error) {
	ctx, cancel := context.WithTimeout(ctx, min(limit, c.Timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return reply, nil, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	if body != nil {
		request.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return reply, nil, err
	}
	defer func() { err = errors.Join(err, response.Body.Close()) }()
	if response.StatusCode == http.StatusTooManyRequests {
		return reply, nil, fmt.Errorf("%s %s: %s", method, target.Path, response.Status)
	}
	reply.Code = response.StatusCode
	reply.Body, err = io.ReadAll(io.LimitReader(response.Body, maxOutput))
	return reply, response.Header, err
}
