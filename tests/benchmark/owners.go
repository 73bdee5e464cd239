package main

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// measureOwners times a healthy pass over 1,000 pods that revisions.podSelector selects, alone and among others.
func (b *bench) measureOwners(ctx context.Context) error {
	models, err := b.newModels(ctx)
	if err != nil {
		return err
	}
	t := &teams{bench: b, models: models, prefix: "team", namespaces: 50, others: 250}
	if err := t.eachTeam(func(team team) error {
		if err := t.addNamespace(ctx, team.namespace); err != nil {
			return err
		}
		all := []objects.Object{
			models.secret.copy(team.namespace, sharedSecret, ""), models.configMap.copy(team.namespace, meshConfigMap, ""),
		}
		for _, name := range team.others {
			all = append(all, t.broker(team.namespace, "broker-"+name)...)
		}
		return t.Store(ctx, all...)
	}); err != nil {
		return err
	}
	pass := b.today().fix("audit: false\nrevisions: {podSelector: broker}")
	if _, err := pass(ctx); err != nil {
		return err
	}
	for _, pods := range []int32{0, 40} {
		if err := t.scaleOthers(ctx, pods); err != nil {
			return err
		}
		work := fmt.Sprintf("A healthy pass over 1,000 selected pods, beside %d others", t.others*int(pods))
		if err := b.race(ctx, work, b.rounds, ready(driftmend, pass)); err != nil {
			return err
		}
	}
	return nil
}

// broker returns four pods that an operator's own kind controls, and their sources.
func (t *teams) broker(namespace, name string) []objects.Object {
	return slices.DeleteFunc(t.other(namespace, name, 4), func(object objects.Object) bool {
		switch object := object.(type) {
		case *appsv1.Deployment, *appsv1.ReplicaSet:
			return true
		case *corev1.Pod:
			object.Labels["broker"] = name
			object.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "example.com/v1", Kind: "Broker", Name: name, UID: "1", Controller: new(true)},
			}
		}
		return false
	})
}
