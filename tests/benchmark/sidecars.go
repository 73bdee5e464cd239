package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// The shape of a namespace whose pods a sidecar entry selects.
const meshWorkloads, meshReplicas = 5, 4

// measureSidecars times a healthy pass by one entry with a selector. The release has no such entries.
func (b *bench) measureSidecars(ctx context.Context) (err error) {
	models, err := b.newModels(ctx)
	if err != nil {
		return err
	}
	// No kubelet runs, so one server answers at the address of every pod.
	leaf := pki.NewCA("mesh-ca").Issue([]string{"proxy"})
	server, err := localbackend.Start(b.NewAddress(), leaf)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()

	mesh, built := &teams{bench: b, models: models}, 0
	for _, pods := range []int{1000, 5000} {
		log.Printf("growing the mesh to %d pods", pods)
		namespaces := pods / (meshWorkloads * meshReplicas)
		if err := inParallel(namespaces-built, func(i int) error {
			return mesh.addMeshNamespace(ctx, fmt.Sprint("mesh-", built+i), leaf, server.Address.String())
		}); err != nil {
			return err
		}
		built = namespaces
		for _, probe := range []struct{ name, fields string }{
			{"image", "expect: [{image: {}, matches: proxy}]"},
			{"tls", fmt.Sprintf("source: secret/proxy-tls, expect: [{tls: {port: %d}, servesKey: tls.crt}]", backend.Port)},
		} {
			config := "audit: false\nrevisions: {enabled: false}\n" +
				"sidecars: [{selector: app, container: proxy, " + probe.fields + "}]"
			work := fmt.Sprintf("The %s probe of %d selected pods", probe.name, pods)
			if err := b.race(ctx, work, b.rounds, ready(driftmend, b.today().fix(config))); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *teams) addMeshNamespace(ctx context.Context, namespace string, leaf *pki.Cert, podIP string) error {
	if err := t.addNamespace(ctx, namespace); err != nil {
		return err
	}
	secret := objects.Secret("proxy-tls", objects.TLSData(leaf))
	secret.Namespace = namespace
	var all []objects.Object
	for i := range meshWorkloads {
		all = append(all, t.other(namespace, appName(i), meshReplicas)...)
	}
	for _, object := range all {
		if pod, isPod := object.(*corev1.Pod); isPod {
			pod.Status.PodIP, pod.Status.PodIPs = podIP, []corev1.PodIP{{IP: podIP}}
		}
	}
	return errors.Join(t.create(ctx, secret), t.Store(ctx, all...))
}
