package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// corruptBundle is an aggregated API whose caBundle is overwritten.
type corruptBundle struct {
	*stage
	api *apiregistrationv1.APIService
}

func (f *corruptBundle) install(ctx context.Context) (string, error) {
	service := objects.ServiceRef{Namespace: f.client.Namespace, Name: "metrics"}
	leaf := pki.NewCA("metrics-ca").Issue(service.DNSNames())
	f.api = objects.APIService(service, leaf.Root().PEM())
	backend := []objects.Object{objects.Service("metrics"), objects.Deployment("metrics", objects.Serving("metrics-tls"))}
	if !f.realPods {
		server, err := localbackend.Start(f.NewAddress(), leaf)
		if err != nil {
			return "", err
		}
		backend[0], backend[1] = objects.ManualService("metrics", server.Address.String())
	}
	config := fmt.Sprintf("caBundles:\n  - {target: apiservice/%s, secret: %s/metrics-tls}\n",
		f.api.Name, service.Namespace)
	return config, f.create(ctx, objects.Secret("metrics-tls", objects.TLSData(leaf)), backend[0], backend[1], f.api)
}

func (f *corruptBundle) strike(ctx context.Context) (string, error) {
	return "A deployer overwrites the caBundle of APIService " + f.api.Name,
		f.client.Update(ctx, f.api, func() { f.api.Spec.CABundle = pki.NewCA("last-release").PEM() })
}

func (f *corruptBundle) symptom(ctx context.Context) (string, bool, error) {
	if err := f.client.Get(ctx, f.api); err != nil || len(f.api.Status.Conditions) == 0 {
		return "", false, errors.Join(err, errors.New("the APIService has no status"))
	}
	if err := f.CallAPI(ctx, f.api); err != nil {
		message := fmt.Sprintf("Kubernetes says Available=%s, and the API fails: %v", f.api.Status.Conditions[0].Status, err)
		return message, true, nil
	}
	return "The metrics API answers", false, nil
}

// rotatedSecret is a Deployment that keeps an old password.
type rotatedSecret struct {
	*stage
	web      *appsv1.Deployment
	password string
	rotated  time.Time
}

func (f *rotatedSecret) install(ctx context.Context) (string, error) {
	tweaks := []objects.Tweak{objects.EnvFromSecret("db"), objects.Annotated("driftmend.io/revisions", "true")}
	if !f.realPods {
		tweaks = append(tweaks, objects.Hollow())
	}
	f.web, f.password = objects.Deployment("web", tweaks...), "spring"
	return "# Deployment web opts in with the annotation driftmend.io/revisions: \"true\"\n",
		f.create(ctx, objects.Secret("db", objects.Data{"PASSWORD": f.password}), f.web)
}

func (f *rotatedSecret) strike(ctx context.Context) (string, error) {
	f.password, f.rotated = "autumn", time.Now()
	secret := objects.Secret("db", objects.Data{"PASSWORD": f.password})
	return "The password in Secret db is rotated", f.client.Apply(ctx, secret)
}

func (f *rotatedSecret) symptom(ctx context.Context) (string, bool, error) {
	pod, err := f.onlyPod(ctx, f.web)
	switch {
	case err != nil:
		return "", false, err
	case !f.realPods && pod.CreationTimestamp.Time.Before(f.rotated):
		return "Pod " + pod.Name + " started before its password changed", true, nil
	case !f.realPods:
		return "Pod " + pod.Name + " started after its password was set", false, nil
	}
	has, err := f.Exec(ctx, pod, objects.App, "sh", "-c", "printf %s $PASSWORD")
	return fmt.Sprintf("The Secret holds %q, and pod %s has %q", f.password, pod.Name, has), has != f.password, err
}

// lostPush is a sidecar that gets its CA once, from a controller in its pod.
type lostPush struct {
	*stage
	controller *appsv1.Deployment
	ca         string
}

func (f *lostPush) install(ctx context.Context) (string, error) {
	kapp := objects.NewKappController(f.client.Namespace, objects.KappOptions{})
	f.controller, f.ca = kapp.Deployment, string(pki.NewCA("corporate-ca").PEM())
	config := fmt.Sprintf(`sidecars:
  - workload: %s/deployment/%s
    container: %s
    source: configmap/%[4]s
    expect: [{file: %[5]s, containsKey: caCerts}]
    repair: [{touch: configmap/%[4]s}]
`, f.client.Namespace, objects.KappName, objects.KappSidecar, objects.KappConfig, objects.KappCAFile)
	configMap := objects.ConfigMap(objects.KappConfig, objects.Data{"caCerts": f.ca})
	return config, f.create(ctx, append([]objects.Object{configMap}, kapp.Objects()...)...)
}

func (f *lostPush) strike(ctx context.Context) (string, error) {
	pod, err := f.onlyPod(ctx, f.controller)
	if err != nil {
		return "", err
	}
	// The delay lets the command return before its container dies.
	_, err = f.Exec(ctx, pod, objects.KappSidecar, "sh", "-c", "(sleep 1; kill 1) >/dev/null 2>&1 &")
	return "A sidecar restarts alone, after the one push of its CA certificates", err
}

func (f *lostPush) symptom(ctx context.Context) (string, bool, error) {
	pod, err := f.onlyPod(ctx, f.controller)
	if err != nil {
		return "", false, err
	}
	trusted, err := f.Exec(ctx, pod, objects.KappSidecar, "cat", objects.KappCAFile)
	if !strings.Contains(trusted, f.ca) {
		return "Pod " + pod.Name + " is Ready, and its sidecar lacks the corporate CA", true, err
	}
	return "The sidecar of pod " + pod.Name + " has the corporate CA", false, err
}

func (s *stage) onlyPod(ctx context.Context, deployment *appsv1.Deployment) (*corev1.Pod, error) {
	if err := s.client.RolledOut(ctx, deployment); err != nil {
		return nil, err
	}
	pods, err := s.client.Pods(ctx, deployment)
	if err != nil || len(pods) != 1 {
		return nil, errors.Join(err, fmt.Errorf("%s has %d pods", deployment.Name, len(pods)))
	}
	return pods[0], nil
}
