package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

const webhookCount = 500

var webhookConfigurations = admissionv1.SchemeGroupVersion.WithResource("validatingwebhookconfigurations")

// webhooks measures the repair of placeholder bundles, from a process's start.
func (b *bench) webhooks(ctx context.Context) (err error) {
	service := objects.ServiceRef{Namespace: namespace, Name: "policy"}
	leaf := pki.NewCA("policy-ca").Issue(service.DNSNames())
	backend, err := localbackend.Start(b.NewAddress(), leaf)
	if err != nil {
		return err
	}
	var injector peer
	configurations := b.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	tidy := func() error {
		return errors.Join(injector.stop(),
			configurations.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	}
	defer func() { err = errors.Join(err, tidy(), backend.Close()) }()

	secret := objects.Secret("policy-tls", objects.TLSData(leaf))
	secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"}
	definition, slice := objects.ManualService(service.Name, backend.Address.String())
	if err := b.create(ctx, secret, definition, slice); err != nil {
		return err
	}
	work := fmt.Sprintf("%d broken webhook bundles", webhookCount)
	broken := func(ctx context.Context, do contender) (contender, error) {
		create := func(i int) error { return b.create(ctx, brokenWebhook(service, i)) }
		if err := errors.Join(tidy(), inParallel(webhookCount, create)); err != nil {
			return nil, err
		}
		return b.untilAllChange(ctx, webhookConfigurations, metav1.NamespaceNone, do)
	}
	entrants := []entrant{
		{name: bare, prepare: func(ctx context.Context) (contender, error) {
			return broken(ctx, b.bareBundlePatches(leaf.Root().PEM()))
		}},
	}
	entrants = append(entrants, b.perBuild(func(each build) entrant {
		return entrant{name: each.name, prepare: func(ctx context.Context) (contender, error) {
			return broken(ctx, each.fix("compat: {certManager: true}"))
		}}
	})...)
	if b.cainjector != "" {
		entrants = append(entrants, entrant{name: "cainjector", prepare: func(ctx context.Context) (contender, error) {
			next := b.newCainjector()
			do, err := broken(ctx, func(context.Context) (outcome, error) { return outcome{}, next.Start() })
			injector = next
			return next.withUsage(do), err
		}})
	}
	return b.race(ctx, work, b.rounds, entrants...)
}

func (b *bench) newCainjector() peer {
	return newPeer(b.cainjector, "--leader-elect=false", "--enable-certificates-data-source=false")
}

func brokenWebhook(service objects.ServiceRef, i int) *admissionv1.ValidatingWebhookConfiguration {
	configuration := objects.ValidatingWebhook(service, []byte("\n"))
	configuration.Name = appName(i)
	configuration.Annotations = map[string]string{"cert-manager.io/inject-ca-from-secret": namespace + "/policy-tls"}
	return configuration
}

func (b *bench) bareBundlePatches(bundle []byte) contender {
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`,
		base64.StdEncoding.EncodeToString(bundle))
	return func(ctx context.Context) (outcome, error) {
		client, err := b.bareClient()
		if err != nil {
			return outcome{}, err
		}
		return outcome{}, inParallel(webhookCount, func(i int) error {
			return client.AdmissionregistrationV1().RESTClient().Patch(types.JSONPatchType).
				Resource(webhookConfigurations.Resource).Name(appName(i)).Body(patch).Do(ctx).Error()
		})
	}
}
