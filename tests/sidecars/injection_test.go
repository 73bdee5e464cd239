package sidecars_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const injected = "container: " + backend.SidecarName + ", repair: [{touch: configmap/mesh}, {evict: {}}]"

// injector is a fail-open webhook that adds the sidecar.
type injector struct {
	*admissionv1.MutatingWebhookConfiguration
	ca *pki.Cert
}

// brokenInjector installs one whose caBundle is wrong, so that it is never called.
func brokenInjector(s *scenario.Scenario, path string) injector {
	ca, service := pki.NewCA("mesh-ca"), s.Service("injector")
	leaf := ca.Issue(service.DNSNames())
	s.Secret("injector-tls", objects.TLSData(leaf))
	s.LocalBackend("injector", leaf)
	webhook := objects.MutatingWebhook(service, path, pki.NewCA("another-ca").PEM())
	webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
	s.Create(webhook)
	return injector{webhook, ca}
}

func (i injector) mend(t *testing.T, s *scenario.Scenario) {
	s.SetCABundle(i.MutatingWebhookConfiguration, i.ca.PEM())
	s.Eventually("the injector works", func() bool { return injects(t, s) })
}

func injects(t *testing.T, s *scenario.Scenario) bool {
	pod, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).
		Create(t.Context(), objects.Pod("trial"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err == nil && hasSidecar(pod)
}

func hasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.Name == backend.SidecarName
	})
}

func TestPodsAdmittedWhileTheInjectorWasDown(t *testing.T) {
	t.Parallel()
	for name, path := range map[string]string{"ordinary": backend.InjectPath, "native": backend.InjectNativePath} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			mesh := brokenInjector(s, path)
			web := s.Deploy("web", objects.Replicas(2))
			old := s.Pods(web)
			mesh.mend(t, s)

			fix := s.Run(configOf(s, injected), "fix")

			assert.Zero(t, fix.ExitCode)
			for _, pod := range old {
				assert.Equal(t, "fixed/SidecarMissing", fix.PartFinding(check, web, pod.Name).Verdict())
			}
			assert.Len(t, evictions(fix), 2)
			assert.Len(t, fix.Repairs, 2, "no touch can add a container")
			for _, pod := range s.Pods(web) {
				assert.True(t, hasSidecar(pod))
			}
			requireAtRest(t, s, configOf(s, injected))
		})
	}
}

func TestNoPodIsReplacedWhileTheInjectorIsDown(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	mesh := brokenInjector(s, backend.InjectPath)
	mesh.mend(t, s)
	web := s.Deploy("web")
	s.SetCABundle(mesh.MutatingWebhookConfiguration, pki.NewCA("another-ca").PEM())
	s.Eventually("the injector is down", func() bool { return !injects(t, s) })
	s.Update(web, func() { web.Spec.Replicas = new(int32(2)) })
	s.WaitRolledOut(web)
	config := configOf(s, "container: "+backend.SidecarName+", repair: [{restart: {}}]")
	least := s.LeastPrivileged(config)

	down := s.RunWith(least, config, "fix", "--dial=address").Exits(1).RepairsNothing()

	assert.Contains(t, down.Stdout, "no pod is replaced, since a new one may not get the sidecar while the webhook")
	mesh.mend(t, s)
	s.RunWith(least, config, "fix", "--dial=address").Exits(0)
	requireAtRest(t, s, config)
}

func TestNoPodIsReplacedIfNothingWouldInject(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := s.Deploy("web")

	finding := s.Run(configOf(s, injected), "fix").Exits(1).RepairsNothing().Expect(check, web, "drifted/SidecarMissing")

	assert.Contains(t, finding.Hint, "have the injector select the pods")
}

func TestARotationWaitsWhileNewPodsWouldLoseTheirSidecar(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	mesh := brokenInjector(s, backend.InjectPath)
	mesh.mend(t, s)
	s.Secret("db", objects.Data{"PASSWORD": "old"})
	web := s.Deploy("web", objects.EnvFromSecret("db"), objects.Annotated("driftmend.io/revisions", "true"))
	config := configOf(s, injected)
	s.Run(config, "fix").Exits(0)
	s.NextSecond()
	s.SetCABundle(mesh.MutatingWebhookConfiguration, pki.NewCA("another-ca").PEM())
	s.UpdateSecret("db", objects.Data{"PASSWORD": "new"})

	s.Run(config, "fix", "--now").Exits(0).RepairsNothing().Expect("revision", web, "pending/SidecarMissing")

	mesh.mend(t, s)
	s.Run(config, "fix", "--now").Exits(0).Expect("revision", web, "fixed/SourceChanged")
	assert.True(t, hasSidecar(s.Pod(web)))
}
