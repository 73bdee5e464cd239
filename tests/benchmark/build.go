package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"maps"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

const (
	namespace          = "fleet"
	stateNamespace     = "driftmend"
	unrelatedNamespace = "unrelated"
	sharedSecret       = "shared"
	// parallelism is driftmend's own.
	parallelism = 16
)

func inParallel(count int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(parallelism)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

func (b *bench) client() objects.Client {
	return objects.Client{Dynamic: b.Dynamic, Namespace: namespace, FieldManager: "deployer"}
}

func (b *bench) create(ctx context.Context, created ...objects.Object) error {
	for _, object := range created {
		if err := b.client().Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) furnish(ctx context.Context) error {
	if err := b.create(ctx, objects.Namespace(namespace), objects.Namespace(stateNamespace),
		objects.Namespace(unrelatedNamespace), objects.Secret(sharedSecret, objects.Data{"token": "0"})); err != nil {
		return err
	}
	// Where controllers run, one of them makes it too.
	return b.client().Apply(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
}

func (b *bench) addSecrets(ctx context.Context, prefix string, count, size int) error {
	log.Printf("adding %d Secrets of %d bytes", count, size)
	data := objects.Data{"blob": strings.Repeat("x", size)}
	return inParallel(count, func(i int) error {
		secret := objects.Secret(fmt.Sprintf("%s-%d", prefix, i), data)
		_, err := b.Kube.CoreV1().Secrets(namespace).Create(ctx, secret, metav1.CreateOptions{})
		return err
	})
}

// storeSecrets is addSecrets for many, which it puts straight into etcd. Any that exist are rewritten.
func (b *bench) storeSecrets(ctx context.Context, prefix string, count, size int) error {
	const batch = 1000
	blob := bytes.Repeat([]byte("x"), size)
	for from := 0; from < count; from += batch {
		var secrets []objects.Object
		for i := from; i < min(from+batch, count); i++ {
			secret := &corev1.Secret{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
				ObjectMeta: metav1.ObjectMeta{Namespace: unrelatedNamespace},
				Type:       corev1.SecretTypeOpaque, Data: map[string][]byte{"blob": blob},
			}
			rename(secret, fmt.Sprintf("%s-%d", prefix, i))
			secrets = append(secrets, secret)
		}
		if err := b.Store(ctx, secrets...); err != nil {
			return err
		}
	}
	return nil
}

// addCRDs adds definitions of about 100 kB each.
func (b *bench) addCRDs(ctx context.Context, count int) error {
	log.Printf("adding %d CRDs", count)
	schema := &apiextensionsv1.JSONSchemaProps{Type: "object", Properties: map[string]apiextensionsv1.JSONSchemaProps{}}
	for i := range 200 {
		schema.Properties[fmt.Sprint("field", i)] = apiextensionsv1.JSONSchemaProps{
			Type: "string", Description: strings.Repeat("word ", 96),
		}
	}
	return inParallel(count, func(i int) error {
		crd := objects.ConvertingCRD(objects.ServiceRef{Namespace: namespace, Name: fmt.Sprint("large-", i)}, nil)
		// Not served, which spares the API server a thousand caches.
		crd.Spec.Conversion, crd.Spec.Versions = nil, []apiextensionsv1.CustomResourceDefinitionVersion{
			{Name: "v1", Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: schema}},
		}
		return b.create(ctx, crd)
	})
}

func appName(i int) string { return fmt.Sprintf("app-%d", i) }

// app has opted in to every contender.
func app(i int) *appsv1.Deployment {
	return objects.Deployment(appName(i), objects.EnvFromSecret(appName(i)), objects.EnvFromSecret(sharedSecret),
		objects.Annotated("driftmend.io/revisions", "true"), objects.Annotated("reloader.stakater.com/auto", "true"),
		objects.Annotated(waveOptIn, "true"))
}

// addApp also does the work of the controllers, which do not run here.
func (b *bench) addApp(ctx context.Context, i int) error {
	deployment := app(i)
	if err := b.create(ctx, objects.Secret(appName(i), objects.Data{"password": appName(i)}), deployment); err != nil {
		return err
	}
	template, selector := deployment.Spec.Template.DeepCopy(), deployment.Spec.Selector.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "5d4f8"
	selector.MatchLabels = maps.Clone(template.Labels)
	ownedBy := func(owner objects.Object, name string) metav1.ObjectMeta {
		controller := metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())
		return metav1.ObjectMeta{Name: name, Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{*controller}}
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: ownedBy(deployment, deployment.Name+"-5d4f8"),
		Spec:       appsv1.ReplicaSetSpec{Selector: selector, Template: *template},
	}
	if err := b.create(ctx, set); err != nil {
		return err
	}
	deployment.Status = appsv1.DeploymentStatus{
		ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1,
	}
	if _, err := b.Kube.AppsV1().Deployments(namespace).UpdateStatus(ctx, deployment, metav1.UpdateOptions{}); err != nil {
		return err
	}
	return b.create(ctx, &corev1.Pod{ObjectMeta: ownedBy(set, podName(i)), Spec: template.Spec})
}

func podName(i int) string { return appName(i) + "-5d4f8-abcde" }

// startPod does the work of a kubelet.
func (b *bench) startPod(ctx context.Context, i int) error {
	status := fmt.Appendf(nil, `{"status": {"phase": "Running", `+
		`"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": %[1]q}],
		"containerStatuses": [{"name": %[2]q, "ready": true, "state": {"running": {"startedAt": %[1]q}}}]}}`,
		metav1.Now().UTC().Format(time.RFC3339), objects.App)
	_, err := b.Kube.CoreV1().Pods(namespace).
		Patch(ctx, podName(i), types.MergePatchType, status, metav1.PatchOptions{}, "status")
	return err
}
