package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// bundles are healthy webhooks with one backend, which go to the entrants in turn.
type bundles struct {
	*bench
	webhooks []*admissionv1.ValidatingWebhookConfiguration
	right    []byte
	backend  *localbackend.Server
}

func (b *bench) newBundles(ctx context.Context, count int) (*bundles, error) {
	service := objects.ServiceRef{Namespace: namespace, Name: "policy"}
	leaf := pki.NewCA("policy-ca").Issue(service.DNSNames())
	backend, err := localbackend.Start(b.NewAddress(), leaf)
	if err != nil {
		return nil, err
	}
	u := &bundles{bench: b, right: leaf.Root().PEM(), backend: backend}
	secret := objects.Secret("policy-tls", objects.TLSData(leaf))
	secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"}
	definition, slice := objects.ManualService(service.Name, backend.Address.String())
	all := []objects.Object{secret, definition, slice}
	for i := range count {
		webhook := brokenWebhook(service, i)
		webhook.Webhooks[0].ClientConfig.CABundle = u.right
		if i%b.entrants() < len(b.builds) {
			webhook.Annotations = nil
		}
		u.webhooks, all = append(u.webhooks, webhook), append(all, webhook)
	}
	return u, b.create(ctx, all...)
}

// entrants counts the builds and one rival, which comes last.
func (b *bench) entrants() int { return len(b.builds) + 1 }

func (u *bundles) config(entrant int) string {
	var entries []string
	for round := range slices.Chunk(u.webhooks, u.entrants()) {
		name := round[entrant].Name
		entry := fmt.Sprintf("{target: validatingwebhookconfiguration/%s, secret: %s/policy-tls}", name, namespace)
		entries = append(entries, entry)
	}
	return "caBundles: [" + strings.Join(entries, ", ") + "]"
}

// corrupt returns a contender that corrupts one bundle, and ends when it has been written again.
func (u *bundles) corrupt(ctx context.Context, i int) (contender, error) {
	if i >= u.entrants() {
		last := u.webhooks[i-u.entrants()]
		if err := u.client().Get(ctx, last); err != nil {
			return nil, err
		}
		if !bytes.Equal(last.Webhooks[0].ClientConfig.CABundle, u.right) {
			return nil, fmt.Errorf("the bundle of %s was written, and is still wrong", last.Name)
		}
	}
	patch := fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`,
		base64.StdEncoding.EncodeToString([]byte("garbage")))
	return u.untilWritten(ctx, u.webhooks[i], 2, func(ctx context.Context) error {
		configurations := u.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		_, err := configurations.Patch(ctx, u.webhooks[i].Name, types.JSONPatchType, patch, metav1.PatchOptions{})
		return err
	})
}

func (b *bench) patchSecret(ctx context.Context, namespace, name, key, value string) error {
	patch := fmt.Appendf(nil, `{"stringData": {%q: %q}}`, key, value)
	_, err := b.Kube.CoreV1().Secrets(namespace).
		Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "deployer"})
	return err
}

// untilWritten returns a contender that makes a change, and ends when an object's
// spec has been written so many times. The time includes the change's own request.
func (b *bench) untilWritten(
	ctx context.Context, object objects.Object, writes int64, change func(context.Context) error,
) (contender, error) {
	client, err := metadata.NewForConfig(b.Config)
	if err != nil {
		return nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
	collection := client.Resource(resource).Namespace(object.GetNamespace())
	options := metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, object.GetName()).String(),
	}
	before, err := collection.List(ctx, options)
	if err != nil {
		return nil, err
	}
	if len(before.Items) != 1 {
		return nil, fmt.Errorf("%s does not exist", object.GetName())
	}
	options.ResourceVersion = before.ResourceVersion
	watcher, err := collection.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (outcome, error) {
		defer watcher.Stop()
		if err := change(ctx); err != nil {
			return outcome{}, err
		}
		for patience := time.After(b.realistic.patience); ; {
			select {
			case <-patience:
				return outcome{unfinished: true}, nil
			case event := <-watcher.ResultChan():
				after, isObject := event.Object.(metav1.Object)
				if !isObject {
					return outcome{}, fmt.Errorf("the watch of %s has failed: %v", object.GetName(), event)
				}
				if after.GetGeneration() >= before.Items[0].Generation+writes {
					return outcome{}, nil
				}
			}
		}
	}, nil
}
