package audit

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// Event is one request to the API server.
type Event struct {
	Time             time.Time // when it was received
	User             string
	ImpersonatedUser string
	UserAgent        string
	Verb             string // as in RBAC: get, list, patch, ...
	URI              string
	Group            string
	Resource         string // empty for a path such as /apis
	Subresource      string
	Namespace        string
	Name             string
	Code             int // 0 when the API server stopped before it answered
	DryRun           bool
	Body             json.RawMessage // of a patch, a deletion or an eviction
}

// IsWrite reports whether the request tried to change an object, with success
// or without. Dry runs, access reviews and connections to pods do not.
func (e Event) IsWrite() bool {
	return !e.DryRun && e.Resource != "" &&
		slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, e.Verb) &&
		!slices.Contains([]string{"exec", "attach", "portforward", "proxy"}, e.Subresource) &&
		!slices.Contains([]string{"authorization.k8s.io", "authentication.k8s.io"}, e.Group)
}

// SeeksInstallation reports whether it is a list by which a run
// looks for the chart's CronJob or Deployment.
func (e Event) SeeksInstallation() bool {
	return e.Verb == "list" && strings.Contains(e.URI, url.QueryEscape("app.kubernetes.io/name=driftmend"))
}

// isOptional reports whether a run makes the request under any role, and does without
// the answer. Which of these it makes can depend on the speed of the machine: it gets
// a Node only once a rollout has stood still for a few seconds.
func (e Event) isOptional() bool {
	return e.SeeksInstallation() ||
		e.Verb == "get" && (e.Resource == "nodes" || e.Resource == "services" && e.Subresource == "proxy")
}

// String reads like "patch deployments shop/web 200".
func (e Event) String() string {
	target := e.URI
	if e.Resource != "" {
		target = path.Join(e.Resource, e.Subresource) + " " + path.Join(e.Namespace, e.Name)
	}
	if e.DryRun {
		target += " (dry run)"
	}
	return fmt.Sprintf("%s %s %d", e.Verb, target, e.Code)
}

// record is one line of the log: an audit.k8s.io/v1 Event.
type record struct {
	AuditID, Stage, RequestURI, Verb, UserAgent string
	User, ImpersonatedUser                      struct{ Username string }
	ObjectRef                                   struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus                              struct{ Code int }
	RequestObject                               json.RawMessage
	RequestReceivedTimestamp                    time.Time
}

func (r *record) event() Event {
	return Event{
		Time:             r.RequestReceivedTimestamp,
		User:             r.User.Username,
		ImpersonatedUser: r.ImpersonatedUser.Username,
		UserAgent:        r.UserAgent,
		Verb:             r.Verb,
		URI:              r.RequestURI,
		Group:            r.ObjectRef.APIGroup,
		Resource:         r.ObjectRef.Resource,
		Subresource:      r.ObjectRef.Subresource,
		Namespace:        r.ObjectRef.Namespace,
		Name:             r.ObjectRef.Name,
		Code:             r.ResponseStatus.Code,
		DryRun:           r.dryRun(),
		Body:             r.RequestObject,
	}
}

func (r *record) dryRun() bool {
	if uri, err := url.ParseRequestURI(r.RequestURI); err == nil && uri.Query().Has("dryRun") {
		return true
	}
	// Deletions and evictions carry their options in the body.
	var body struct {
		DryRun        []string
		DeleteOptions struct{ DryRun []string }
	}
	return r.Verb != "patch" && json.Unmarshal(r.RequestObject, &body) == nil &&
		len(body.DryRun)+len(body.DeleteOptions.DryRun) > 0
}
