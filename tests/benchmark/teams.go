package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// oldReplicaSets is what Kubernetes keeps of a Deployment by default.
const oldReplicaSets = 10

// teams is a fleet shaped like a real cluster's: large Deployments, with their
// old ReplicaSets, in many namespaces, among others that did not opt in. Creating
// so many objects would take many minutes, so they are copies put into etcd.
type teams struct {
	*bench
	models models
	// prefix starts the name of each namespace.
	prefix                        string
	namespaces, workloads, others int
	// stuck holds what stall has created.
	stuck []objects.Object
}

// team is one namespace, and the names of its Deployments.
type team struct {
	namespace         string
	workloads, others []string
}

// eachTeam spreads the Deployments evenly over the namespaces.
func (t *teams) eachTeam(do func(team) error) error {
	share := func(prefix string, count, n int) (names []string) {
		for i := n; i < count; i += t.namespaces {
			names = append(names, fmt.Sprint(prefix, i))
		}
		return names
	}
	return inParallel(t.namespaces, func(n int) error {
		return do(team{fmt.Sprintf("%s-%d", t.prefix, n), share("app-", t.workloads, n), share("other-", t.others, n)})
	})
}

func (t *teams) build(ctx context.Context) error {
	log.Printf("adding %d Deployments that opted in and %d others, in %d namespaces", t.workloads, t.others, t.namespaces)
	return t.eachTeam(func(team team) error {
		if err := t.addNamespace(ctx, team.namespace); err != nil {
			return err
		}
		all := []objects.Object{
			t.models.secret.copy(team.namespace, sharedSecret, ""), t.models.configMap.copy(team.namespace, meshConfigMap, ""),
		}
		for _, name := range team.workloads {
			all = append(all, t.workload(team.namespace, name)...)
		}
		for _, name := range team.others {
			all = append(all, t.other(team.namespace, name, replicas)...)
		}
		return t.Store(ctx, all...)
	})
}

// scaleOthers adds pods to the Deployments that did not opt in.
func (t *teams) scaleOthers(ctx context.Context, pods int32) error {
	log.Printf("scaling the other Deployments to %d pods each", pods)
	return t.eachTeam(func(team team) error {
		var all []objects.Object
		for _, name := range team.others {
			all = append(all, t.other(team.namespace, name, pods)...)
		}
		return t.Store(ctx, all...)
	})
}

// restore undoes changeSecrets, driftmend's rolls, and stall.
func (t *teams) restore(ctx context.Context) error {
	for _, object := range t.stuck {
		if err := t.remove(ctx, object); err != nil {
			return err
		}
	}
	t.stuck = nil
	return t.eachTeam(func(team team) error {
		all := []objects.Object{t.models.secret.copy(team.namespace, sharedSecret, "")}
		for _, name := range team.workloads {
			all = append(all, t.deployment(team.namespace, name))
		}
		return t.Store(ctx, all...)
	})
}

// rewrite stores every running Deployment again, with its sources and pods, and returns the number of those.
func (t *teams) rewrite(ctx context.Context) (int, error) {
	var count atomic.Int64
	err := t.eachTeam(func(team team) error {
		var all []objects.Object
		for _, name := range team.workloads {
			all = append(all, t.running(t.deployment(team.namespace, name), replicas)...)
		}
		for _, name := range team.others {
			all = append(all, t.other(team.namespace, name, replicas)...)
		}
		// Nothing watches those.
		all = slices.DeleteFunc(all, func(object objects.Object) bool {
			return object.GetObjectKind().GroupVersionKind().Kind == "ReplicaSet"
		})
		count.Add(int64(len(all)))
		return t.Store(ctx, all...)
	})
	return int(count.Load()), err
}

// dismiss deletes the Deployments that opted in, so that no later pass reads their namespaces.
func (t *teams) dismiss(ctx context.Context) error {
	return t.eachTeam(func(team team) error {
		return inParallel(len(team.workloads), func(i int) error {
			return t.remove(ctx, t.deployment(team.namespace, team.workloads[i]))
		})
	})
}

func revisionName(age int) string { return fmt.Sprint("r", age) }

func (t *teams) deployment(namespace, name string) *appsv1.Deployment {
	return t.models.deployment.copy(namespace, name, revisionName(0))
}

func (t *teams) replicaSet(owner *appsv1.Deployment, age int) *appsv1.ReplicaSet {
	set := t.models.replicaSet.copy(owner.Namespace, owner.Name, revisionName(age))
	set.OwnerReferences = controlledBy(owner)
	return set
}

// workload returns a Deployment that opted in, with all that belongs to it.
func (t *teams) workload(namespace, name string) []objects.Object {
	deployment := t.deployment(namespace, name)
	all := t.running(deployment, replicas)
	for age := 1; age <= oldReplicaSets; age++ {
		set := t.replicaSet(deployment, age)
		set.Spec.Replicas, set.Status = new(int32(0)), appsv1.ReplicaSetStatus{ObservedGeneration: 1}
		all = append(all, set)
	}
	return all
}

func (t *teams) other(namespace, name string, pods int32) []objects.Object {
	deployment := t.deployment(namespace, name)
	delete(deployment.Annotations, optIn)
	delete(deployment.Annotations, waveOptIn)
	return t.running(deployment, pods)
}

// running returns a settled Deployment with its own sources, its ReplicaSet and its pods.
func (t *teams) running(deployment *appsv1.Deployment, pods int32) []objects.Object {
	namespace, name, set := deployment.Namespace, deployment.Name, t.replicaSet(deployment, 0)
	deployment.Spec.Replicas, set.Spec.Replicas = &pods, &pods
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: 1, Replicas: pods, UpdatedReplicas: pods, ReadyReplicas: pods, AvailableReplicas: pods,
	}
	set.Status = appsv1.ReplicaSetStatus{
		ObservedGeneration: 1, Replicas: pods, FullyLabeledReplicas: pods, ReadyReplicas: pods, AvailableReplicas: pods,
	}
	all := []objects.Object{
		t.models.secret.copy(namespace, name, ""), t.models.configMap.copy(namespace, name, ""), deployment, set,
	}
	first := t.models.pod.copy(namespace, name, revisionName(0))
	first.OwnerReferences = controlledBy(set)
	for i := range pods {
		pod := first.DeepCopy()
		rename(pod, fmt.Sprint(first.Name, i))
		all = append(all, pod)
	}
	return all
}
