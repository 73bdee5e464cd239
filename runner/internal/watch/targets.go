package watch

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Targets returns the fewest watches that cover what checks with these needs read.
// An object that a check reads by name is watched by name.
func Targets(needs checks.Needs, stateNamespace string) (targets []checks.Query) {
	for _, access := range needs.Access {
		if object := access.Object; isWatched(access) {
			targets = append(targets, checks.Query{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name})
		}
	}
	if needs.Restarts {
		// Hooks and driftmend resume write the ledger too.
		targets = append(targets, checks.Query{Kind: checks.Secret, Namespace: stateNamespace, Labels: ledger.Label})
	}
	slices.SortFunc(targets, func(a, b checks.Query) int {
		return cmp.Or(objectOf(a).Compare(objectOf(b)), cmp.Compare(a.Labels, b.Labels))
	})
	targets = slices.Compact(targets)
	return slices.DeleteFunc(slices.Clone(targets), func(target checks.Query) bool {
		return slices.ContainsFunc(targets, func(other checks.Query) bool {
			return other != target && other.Labels == "" && objectOf(other).Covers(objectOf(target))
		})
	})
}

// isWatched leaves out reads that only lead from one object to another. A change of a
// ReplicaSet shows in its Deployment's status, and one of an endpoint's pod in the EndpointSlice.
func isWatched(access checks.Access) bool {
	if access.ForRepair || access.Subresource != "" || access.Verb != "get" && access.Verb != "list" {
		return false
	}
	switch kind := access.Object.Kind; kind {
	case checks.Secret, checks.ConfigMap, checks.Service, checks.EndpointSlice, checks.Namespace:
		return true
	case checks.Pod, checks.MountStatus:
		return access.Verb == "list"
	default:
		return slices.Contains(checks.HolderKinds(), kind) || slices.Contains(checks.WorkloadKinds(), kind)
	}
}

// Access returns the permissions that watching takes, beyond the needs themselves.
// A watch begins with a list, which tells it the version to start from.
func Access(needs checks.Needs, stateNamespace string) (access []checks.Access) {
	for _, target := range Targets(needs, stateNamespace) {
		object := objectOf(target)
		access = append(access, checks.Access{Verb: "list", Object: object}, checks.Access{Verb: "watch", Object: object})
	}
	return access
}

func objectOf(target checks.Query) checks.Object {
	return checks.Object{Kind: target.Kind, Namespace: target.Namespace, Name: target.Name}
}
