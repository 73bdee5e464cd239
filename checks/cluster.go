package checks

import (
	"context"
	"crypto/x509"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Cluster is a view of a cluster that cannot write. Every call is bounded in
// time and in the size of what it returns, and is safe for concurrent use.
type Cluster interface {
	// Get reads one object.
	Get(ctx context.Context, object Object, into runtime.Object) error
	// List calls each once per object, a page at a time. The callback must copy
	// out what it keeps, or it will hold on to the whole page.
	List(ctx context.Context, query Query, each func(runtime.Object)) error
	// Request sends GET path to the API server, and returns whatever it answers.
	Request(ctx context.Context, path string) (Reply, error)
	// Handshake returns the certificates that an endpoint serves, unverified.
	Handshake(ctx context.Context, endpoint Endpoint, serverName string) (Served, error)
	// Exec runs a command that changes nothing.
	Exec(ctx context.Context, exec Exec) (Reply, error)
	// Call sends a request that changes nothing.
	Call(ctx context.Context, call Call) (Reply, error)
	// Log calls each for the lines that the container's current instance wrote,
	// from since on, until it returns false.
	Log(
		ctx context.Context, pod Object, container string, since time.Time, each func(at time.Time, line []byte) bool,
	) error
	// Proxy sends one GET to a port of a Service, through the API server's service proxy.
	Proxy(ctx context.Context, service Object, port int32) (Reply, error)
	// DryRunCreate sends an object, as JSON, through admission, and stores nothing.
	// A refusal by RBAC is an error; any other answer is a Reply.
	DryRunCreate(ctx context.Context, resource schema.GroupVersionResource, namespace string, object []byte) (Reply, error)
	// Review posts a review to one endpoint of a webhook, and returns the HTTP status.
	Review(ctx context.Context, review Review) (int, error)
}

// Review is a request to a webhook's server, as the API server would send it.
type Review struct {
	Endpoint Endpoint
	// Route is one by which a handshake has reached the endpoint.
	Route string
	// Host and Port are those of the Service.
	Host string
	Port int32
	Path string
	Body []byte
}

// Query selects objects of one kind.
type Query struct {
	Kind Kind
	// Version, if set, is an earlier version of the API to ask, which has the same fields.
	Version string
	// Namespace is empty for all.
	Namespace string
	// Labels is a label selector.
	Labels string
	// Name, if set, selects one object, under a role that may list and not get.
	Name string
	// Fields is a field selector, for a query with no Name.
	Fields string
	// StatusOnly says that only metadata, status and a pod's node are used. A Cluster may then
	// save the time of decoding the spec and the managedFields.
	StatusOnly bool
	// SampleSpecs, beside StatusOnly, asks for the spec of at least the first pod of each kind
	// that a controller has made: one for each revision and number of containers.
	SampleSpecs bool
}

// Reply is the answer to a request or a command.
type Reply struct {
	// Code is the HTTP status or the exit code.
	Code int
	// Body and Stderr may hold secrets when they come from a pod.
	Body, Stderr []byte
}

// Endpoint is one address behind a Service.
type Endpoint struct {
	// Pod has no Name if the endpoint is not a pod.
	Pod     Object
	Address string
	Port    int32
}

func (e Endpoint) String() string {
	if e.Pod.Name == "" {
		return "endpoint " + e.Address
	}
	return "pod " + e.Pod.Namespace + "/" + e.Pod.Name
}

// Served is what an endpoint presented in a TLS handshake.
type Served struct {
	// Chain starts with the leaf.
	Chain []*x509.Certificate
	// Route says how the endpoint was reached.
	Route string
	// NeedsClientCertificate is set if the server then turned us away for having none.
	NeedsClientCertificate bool
}

// ByPortForward is the route that reaches a pod's loopback, and so passes by whatever stands at its address.
const ByPortForward = "port-forward"

// HandshakeError is a handshake that failed at the endpoint, and not on the way to it.
type HandshakeError struct {
	Route   string
	Failure HandshakeFailure
	Err     error
}

func (e *HandshakeError) Error() string { return "by " + e.Route + ": " + e.Err.Error() }

func (e *HandshakeError) Unwrap() error { return e.Err }

// HandshakeFailure says what the endpoint did, as the rest of a sentence about its port.
type HandshakeFailure string

// The ways in which an endpoint fails a handshake.
const (
	Refused   HandshakeFailure = "refuses connections"
	HungUp    HandshakeFailure = "closes connections without an answer"
	Silent    HandshakeFailure = "accepts connections and never answers"
	TLSFailed HandshakeFailure = "fails the TLS handshake"
)

// Errors of calls that reach into pods.
var (
	ErrNotListening = errors.New("nothing is listening on the port")
	ErrTooLarge     = errors.New("the output is too large")
)

// ErrCredentials wraps the failure of a kubeconfig's credential plugin.
var ErrCredentials = errors.New("the kubeconfig's credential plugin failed")

// Get reads one object of type T.
func Get[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, cluster Cluster, object Object) (P, error) {
	into := P(new(T))
	if err := cluster.Get(ctx, object, into); err != nil {
		return nil, err
	}
	return into, nil
}

// List calls each for every object of type T that query selects.
func List[T runtime.Object](ctx context.Context, cluster Cluster, query Query, each func(T)) error {
	return cluster.List(ctx, query, func(item runtime.Object) { each(item.(T)) })
}
