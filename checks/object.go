package checks

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// Kind is a kind of Kubernetes object. The set is fixed because driftmend cannot
// rely on API discovery, which fails while an aggregated API is broken.
type Kind string

// The kinds that driftmend reads or writes.
const (
	APIService         Kind = "APIService"
	ArgoRollout        Kind = "Rollout"
	Certificate        Kind = "Certificate"
	ConfigMap          Kind = "ConfigMap"
	ControllerRevision Kind = "ControllerRevision"
	CRD                Kind = "CustomResourceDefinition"
	CronJob            Kind = "CronJob"
	DaemonSet          Kind = "DaemonSet"
	Deployment         Kind = "Deployment"
	EndpointSlice      Kind = "EndpointSlice"
	Event              Kind = "Event"
	Job                Kind = "Job"
	Lease              Kind = "Lease"
	MutatingWebhooks   Kind = "MutatingWebhookConfiguration"
	Namespace          Kind = "Namespace"
	Node               Kind = "Node"
	Pod                Kind = "Pod"
	ReplicaSet         Kind = "ReplicaSet"
	Secret             Kind = "Secret"
	Service            Kind = "Service"
	StatefulSet        Kind = "StatefulSet"
	ValidatingWebhooks Kind = "ValidatingWebhookConfiguration"
)

// kindNames is how the API and kubectl name a kind.
type kindNames struct {
	group string
	// version is v1 if it is empty.
	version string
	short   []string
}

// kinds leaves out the workloads, which have a table of their own, and the
// kinds of the core group that have no short name here.
var kinds = map[Kind]kindNames{
	APIService:         {group: "apiregistration.k8s.io"},
	Certificate:        {group: "cert-manager.io"},
	ConfigMap:          {short: []string{"cm"}},
	ControllerRevision: {group: "apps"},
	CRD:                {group: "apiextensions.k8s.io", short: []string{"crd", "crds"}},
	CronJob:            {group: "batch"},
	Job:                {group: "batch"},
	EndpointSlice:      {group: "discovery.k8s.io"},
	Lease:              {group: "coordination.k8s.io"},
	MutatingWebhooks:   {group: "admissionregistration.k8s.io"},
	ReplicaSet:         {group: "apps"},
	ValidatingWebhooks: {group: "admissionregistration.k8s.io"},
}

// WorkloadKinds returns the kinds whose pods driftmend can restart.
func WorkloadKinds() (all []Kind) {
	for _, row := range workloadkind.Table {
		all = append(all, Kind(row.Kind))
	}
	return all
}

// HolderKinds returns the kinds that hold a caBundle.
func HolderKinds() []Kind { return []Kind{APIService, MutatingWebhooks, ValidatingWebhooks, CRD} }

// Resource returns where the API serves the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{
		Group: k.names().group, Version: cmp.Or(k.names().version, "v1"), Resource: k.Lower() + "s",
	}
}

func (k Kind) names() kindNames {
	if row, found := workloadkind.Find(k); found {
		return kindNames{group: row.Group, version: row.Version, short: row.ShortNames}
	}
	return kinds[k]
}

// Custom reports whether it is a kind of workload whose CRD a cluster may lack. A list of it is then empty.
func (k Kind) Custom() bool {
	row, _ := workloadkind.Find(k)
	return row.Custom
}

// AddToScheme registers the Go types of the kinds of workload that client-go does not know.
func AddToScheme(scheme *runtime.Scheme) error {
	workloadkind.AddToScheme(scheme)
	return nil
}

// Lower returns the kind as references spell it.
func (k Kind) Lower() string { return strings.ToLower(string(k)) }

// Object names a Kubernetes object. With no Name it stands for all of its kind.
type Object struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (o Object) String() string {
	switch {
	case o.Name == "" && o.Namespace == "":
		return o.Kind.Resource().Resource
	case o.Name == "":
		return o.Kind.Resource().Resource + " in " + o.Namespace
	case o.Namespace == "":
		return string(o.Kind) + " " + o.Name
	}
	return string(o.Kind) + " " + o.Namespace + "/" + o.Name
}

// Compare orders objects by namespace, kind and name.
func (o Object) Compare(other Object) int {
	return cmp.Or(
		cmp.Compare(o.Namespace, other.Namespace),
		cmp.Compare(o.Kind, other.Kind),
		cmp.Compare(o.Name, other.Name),
	)
}

// Sibling names another object in the same namespace.
func (o Object) Sibling(kind Kind, name string) Object {
	return Object{Kind: kind, Namespace: o.Namespace, Name: name}
}

// Covers reports whether other is among the objects that o stands for. An empty namespace or name stands for all.
func (o Object) Covers(other Object) bool {
	return o.Kind == other.Kind && (o.Namespace == "" || o.Namespace == other.Namespace) &&
		(o.Name == "" || o.Name == other.Name)
}

// NamespaceObject names a Namespace, or with an empty name all of them.
func NamespaceObject(name string) Object { return Object{Kind: Namespace, Name: name} }

// ShortNames returns the abbreviations of the kind that kubectl accepts, and so references do.
func (k Kind) ShortNames() []string { return slices.Clone(k.names().short) }

// HistoryKind returns the kind of the objects in which a kind of workload keeps its pod templates.
func (k Kind) HistoryKind() Kind {
	row, _ := workloadkind.Find(k)
	if row.History == workloadkind.ReplicaSets || row.History == workloadkind.NamedReplicaSets {
		return ReplicaSet
	}
	return ControllerRevision
}
