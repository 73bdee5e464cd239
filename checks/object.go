package checks

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks/internal/csi"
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
	RoleBinding        Kind = "RoleBinding"
	Secret             Kind = "Secret"
	Service            Kind = "Service"
	StatefulSet        Kind = "StatefulSet"
	ValidatingWebhooks Kind = "ValidatingWebhookConfiguration"

	// PolicyBinding puts a MutatingAdmissionPolicy to work.
	PolicyBinding Kind = "MutatingAdmissionPolicyBinding"
	// ProviderClass is what a volume of the Secrets Store CSI driver shows, and MountStatus what one pod has of it.
	ProviderClass Kind = "SecretProviderClass"
	MountStatus   Kind = "SecretProviderClassPodStatus"
	// AnyOwner stands for every kind of which IsOwner is true.
	AnyOwner Kind = "PodOwner"
)

// kindNames is how the API and kubectl name a kind.
type kindNames struct {
	group string
	// version is v1 if it is empty.
	version string
	// plural is the kind's own name and an s if it is empty.
	plural string
	short  []string
	// custom is set if a cluster may lack its CRD.
	custom bool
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
	RoleBinding:        {group: "rbac.authorization.k8s.io"},
	PolicyBinding:      {group: "admissionregistration.k8s.io"},
	ProviderClass:      {group: csi.Group, plural: "secretproviderclasses", custom: true},
	MountStatus:        {group: csi.Group, plural: "secretproviderclasspodstatuses", custom: true},
	ValidatingWebhooks: {group: "admissionregistration.k8s.io"},
}

// WorkloadKinds returns the kinds of workload that driftmend reads.
func WorkloadKinds() (all []Kind) {
	for _, row := range workloadkind.Table {
		all = append(all, Kind(row.Kind))
	}
	return all
}

// OwnerKind names a kind of workload that driftmend knows only from the pods that it controls. The group is part of
// the name, as in Broker.example.com, since several projects have a kind named StatefulSet.
func OwnerKind(kind schema.GroupKind) Kind { return Kind(kind.Kind + "." + kind.Group) }

// IsOwner reports whether the kind is an OwnerKind.
func (k Kind) IsOwner() bool { return strings.Contains(string(k), ".") }

// Means reports whether a kind, as someone has typed it, stands for another. They may leave out an owner's group.
func (k Kind) Means(other Kind) bool {
	return k.Lower() == other.Lower() || other.IsOwner() && strings.EqualFold(string(k), other.Bare()+".")
}

// Bare returns the kind as the API spells it, with no group.
func (k Kind) Bare() string { return schema.ParseGroupKind(string(k)).Kind }

// IsWorkload reports whether driftmend can restart the pods of the kind.
func (k Kind) IsWorkload() bool {
	_, found := workloadkind.Find(k)
	return found || k.IsOwner()
}

// IsSource reports whether pods take their config from the kind.
func (k Kind) IsSource() bool { return k == Secret || k == ConfigMap || k == ProviderClass }

// HolderKinds returns the kinds that hold a caBundle.
func HolderKinds() []Kind { return []Kind{APIService, MutatingWebhooks, ValidatingWebhooks, CRD} }

// Resource returns where the API serves the kind.
func (k Kind) Resource() schema.GroupVersionResource {
	names := k.names()
	return schema.GroupVersionResource{
		Group: names.group, Version: cmp.Or(names.version, "v1"), Resource: cmp.Or(names.plural, k.Lower()+"s"),
	}
}

func (k Kind) names() kindNames {
	if row, found := workloadkind.Find(k); found {
		return kindNames{group: row.Group, version: row.Version, short: row.ShortNames, custom: row.Custom}
	}
	if k.IsOwner() {
		return kindNames{group: schema.ParseGroupKind(string(k)).Group}
	}
	return kinds[k]
}

// Custom reports whether a cluster may lack the kind's CRD. A list of such workloads is then empty.
func (k Kind) Custom() bool { return k.names().custom }

// AddToScheme registers the Go types of the kinds that client-go does not know.
func AddToScheme(scheme *runtime.Scheme) error {
	workloadkind.AddToScheme(scheme)
	csi.AddToScheme(scheme)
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
	return (o.Kind == other.Kind || o.Kind == AnyOwner && other.Kind.IsOwner()) &&
		(o.Namespace == "" || o.Namespace == other.Namespace) && (o.Name == "" || o.Name == other.Name)
}

// KindName returns the object as kubectl takes it, such as "deployment/web".
func (o Object) KindName() string { return o.Kind.Lower() + "/" + o.Name }

// Anywhere returns the object's kind and name, with no namespace.
func (o Object) Anywhere() Object { return Object{Kind: o.Kind, Name: o.Name} }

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
