package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// audits measures a check with no config, of healthy webhooks that guard pods.
func (b *bench) audits(ctx context.Context) (err error) {
	for _, services := range []int{1, 50} {
		err = errors.Join(err, b.audit(ctx, services))
	}
	return err
}

func (b *bench) audit(ctx context.Context, services int) (err error) {
	serviceOf := func(i int) objects.ServiceRef {
		return objects.ServiceRef{Namespace: namespace, Name: fmt.Sprintf("guard-%d-of-%d", i%services, services)}
	}
	ca := pki.NewCA("guard-ca")
	for i := range services {
		backend, startErr := localbackend.Start(b.NewAddress(), ca.Issue(serviceOf(i).DNSNames()))
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, backend.Close()) }()
		definition, slice := objects.ManualService(serviceOf(i).Name, backend.Address.String())
		if err := b.create(ctx, definition, slice); err != nil {
			return err
		}
	}
	defer func() {
		configurations := b.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		err = errors.Join(err, configurations.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}()
	if err := inParallel(webhookCount, func(i int) error {
		configuration := objects.ValidatingWebhook(serviceOf(i), ca.PEM())
		configuration.Name, configuration.Webhooks[0].Rules[0].Resources = appName(i), []string{"pods"}
		configuration.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": "true"}}
		return b.create(ctx, configuration)
	}); err != nil {
		return err
	}
	// A round is short, so it takes more of them.
	return b.race(ctx, fmt.Sprintf("An audit of %d webhooks, Services: %d", webhookCount, services), 5*b.rounds,
		b.perBuild(func(each build) entrant { return ready(each.name, each.timed("", "check")) })...)
}
