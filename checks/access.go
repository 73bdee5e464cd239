package checks

import (
	"cmp"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks/prose"
)

// Needs is what a check asks of the cluster.
type Needs struct {
	Access []Access
	// Restarts is set if the check may restart pods, for which the engine needs
	// its ledger and its Lease.
	Restarts bool
	// Urgent is set if the check repairs what other requests may depend on, such as a caBundle.
	// When the API server is short of capacity, its requests go first.
	Urgent bool
	// Searches stands for the workloads and holders that the check may come to judge, also if it has
	// no finding about them yet. When one is created or edited, the check is asked about it. A check
	// that picks pods by a label selector lists the kind Pod here, for each namespace that it searches.
	Searches []Object
}

// Access is one permission.
type Access struct {
	// Verb is an RBAC verb.
	Verb string
	// Object has no Name for all of its kind, and no Namespace for the whole cluster.
	Object      Object
	Subresource string
	// ForRepair is set if a run that only observes can do without.
	ForRepair bool
	// Custom is the resource if the config names one, in place of Object's Kind.
	Custom schema.GroupResource
}

func (a Access) groupResource() schema.GroupResource {
	return cmp.Or(a.Custom, a.Object.Kind.Resource().GroupResource())
}

// Group returns the API group of the resource.
func (a Access) Group() string { return a.groupResource().Group }

// Resource returns the resource as an RBAC rule names it.
func (a Access) Resource() string {
	return strings.TrimSuffix(a.groupResource().Resource+"/"+a.Subresource, "/")
}

// Rule returns the RBAC rule that grants the access, and where it belongs.
func (a Access) Rule() string {
	rule := fmt.Sprintf("{apiGroups: [%q], resources: [%s], verbs: [%s]}", a.Group(), a.Resource(), a.Verb)
	if a.Object.Namespace == "" {
		return rule + " in a ClusterRole"
	}
	return rule + " in namespace " + a.Object.Namespace
}

// Read adds the permission to get one named object, or any of a kind.
func (n *Needs) Read(object Object) {
	n.Access = append(n.Access, Access{Verb: "get", Object: object})
}

// List adds the permission to list kinds in namespace.
func (n *Needs) List(namespace string, kinds ...Kind) {
	for _, kind := range kinds {
		n.Access = append(n.Access, Access{Verb: "list", Object: Object{Kind: kind, Namespace: namespace}})
	}
}

// Write adds a permission that only repairs use.
func (n *Needs) Write(verb string, object Object) {
	n.Access = append(n.Access, Access{Verb: verb, Object: object, ForRepair: true})
}

// OnPods adds the permission to use a subresource of the pods in namespace.
func (n *Needs) OnPods(verb, subresource, namespace string, forRepair bool) {
	pods := Object{Kind: Pod, Namespace: namespace}
	n.Access = append(n.Access, Access{Verb: verb, Object: pods, Subresource: subresource, ForRepair: forRepair})
}

// Follow adds the permissions to read a workload, its pods and its revisions.
func (n *Needs) Follow(workload Object) {
	n.Read(workload)
	n.List(workload.Namespace, Pod, workload.Kind.HistoryKind())
	if workload.Kind == ArgoRollout {
		// Its workloadRef may name any Deployment.
		n.Read(workload.Sibling(Deployment, ""))
	}
}

// Roll adds what a Restart of workload needs.
func (n *Needs) Roll(workload Object) {
	n.Follow(workload)
	n.Write("patch", workload)
	// The annotations of its Namespace may hold the restart back.
	n.Read(NamespaceObject(workload.Namespace))
	// Only Events say why a volume cannot be mounted, or a StatefulSet's or DaemonSet's pod cannot be created.
	n.List(workload.Namespace, Event)
	// A workload may ask to be restarted by eviction, and a failed roll may leave
	// a pod that its controller never replaces.
	n.OnPods("create", "eviction", workload.Namespace, true)
	n.Restarts = true
}

// RequestError is a failed request to the API server.
type RequestError struct {
	Access Access
	Err    error
}

func (e *RequestError) Error() string {
	subject := e.Access.Object.String()
	if custom := e.Access.Custom; !custom.Empty() {
		subject = strings.TrimSuffix(custom.String()+" in "+e.Access.Object.Namespace, " in ")
	}
	if e.Access.Subresource != "" {
		subject = e.Access.Subresource + " of " + subject
	}
	if e.Denied() {
		return fmt.Sprintf("%s %s: forbidden: missing the rule %s", e.Access.Verb, subject, e.Access.Rule())
	}
	return fmt.Sprintf("%s %s: %s", e.Access.Verb, subject, prose.Quote(fmt.Sprint(e.Err)))
}

func (e *RequestError) Unwrap() error { return e.Err }

// Denied reports whether RBAC refused the request. Admission answers Forbidden
// too, but then no rule would help, and only its own words explain why.
func (e *RequestError) Denied() bool {
	return apierrors.IsForbidden(e.Err) && strings.Contains(e.Err.Error(), " cannot "+e.Access.Verb+" resource ")
}

// Cure says how to obtain the permission.
func (e *RequestError) Cure() string {
	return "grant " + e.Access.Rule() + "; driftmend rbac prints all that a config needs"
}
