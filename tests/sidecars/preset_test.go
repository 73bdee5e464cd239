package sidecars_test

import (
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const customCA = "-----BEGIN CERTIFICATE-----\r\nY3VzdG9t\r\n-----END CERTIFICATE-----\r\n"

// preset selects the preset's sidecar entry. Its APIService has a fixed name, so
// only one test at a time can run the rest.
func preset(s *scenario.Scenario) []string {
	return []string{"--preset", "kapp-controller:" + s.Namespace, "--only", check}
}

func runPreset(s *scenario.Scenario, command string) scenario.Result {
	return s.Run("apiVersion: driftmend.io/v1\nkind: Config\n"+quickRestarts, append([]string{command}, preset(s)...)...)
}

func restartSidecar(s *scenario.Scenario, pod *corev1.Pod) {
	s.RestartContainer(pod, objects.KappSidecar)
	s.WaitForLog(pod, objects.KappSidecar, "listening on")
}

func caFile(s *scenario.Scenario, pod *corev1.Pod) string {
	return s.Exec(pod, objects.KappSidecar, "cat", objects.KappCAFile)
}

func TestSidecarStartsAfterThePush(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := s.ConfigMap(objects.KappConfig, objects.Data{"caCerts": customCA})
	kapp := s.KappController(objects.KappOptions{LateSidecar: true}).Deployment
	pod := s.Pod(kapp)

	runPreset(s, "check").Expect(check, kapp, "drifted/ConfigMismatch")
	fix := runPreset(s, "fix")

	assert.Zero(t, fix.ExitCode)
	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, kapp, pod.Name).Verdict())
	assert.Equal(t, []string{"patch configmaps " + s.Namespace + "/" + objects.KappConfig + " 200"}, fix.Repairs.Strings())
	assert.Contains(t, caFile(s, pod), customCA)
	assert.Zero(t, s.ContainerStatus(pod, objects.KappSidecar).RestartCount)
	s.Get(config)
	assert.Equal(t, map[string]string{"caCerts": customCA}, config.Data)
	assert.Len(t, config.Annotations, 1)
	requireAtRest(t, s, "", preset(s)...)
}

func TestSidecarStillMissesTheFirstTouches(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap(objects.KappConfig, objects.Data{"caCerts": customCA})
	kapp := objects.NewKappController(s.Namespace, objects.KappOptions{LateSidecar: true})
	s.Create(kapp.Objects()...)
	s.WaitRolledOut(kapp.Deployment)
	pod := s.Pod(kapp.Deployment)

	running := s.Start("", append([]string{"fix"}, preset(s)...)...)
	s.Eventually("two touches are lost", func() bool {
		return len(running.Requests().Landed().To("configmaps", objects.KappConfig)) >= 2
	})
	s.Exec(pod, objects.KappName, "touch", objects.KappReleaseFile)
	fix := running.Wait()

	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, kapp.Deployment, pod.Name).Verdict())
	assert.Empty(t, evictions(fix).Strings())
}

func TestOnlyTheSidecarRestartsAndLosesItsProxy(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret(objects.KappConfig,
		objects.Data{"httpProxy": "proxy:3128", "httpsProxy": "proxy:3129", "noProxy": "internal"})
	kapp := s.KappController(objects.KappOptions{}).Deployment
	pod := s.Pod(kapp)
	requireAtRest(t, s, "", preset(s)...)
	restartSidecar(s, pod)

	// The earlier container logged all three settings.
	lost := runPreset(s, "check").Finding(check, kapp)
	assert.Equal(t, "drifted/ConfigMismatch", lost.Verdict())
	for _, variable := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		assert.Contains(t, lost.Evidence, variable)
	}
	fix := runPreset(s, "fix")

	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, kapp, pod.Name).Verdict())
	assert.Equal(t, []string{"create configmaps " + s.Namespace + "/" + objects.KappConfig + " 201"},
		fix.Repairs.Strings())
	assert.Contains(t, s.Logs(pod, objects.KappSidecar), "Setting https_proxy")
	s.WaitForLog(pod, objects.KappName, "Failed applying CA certificates")
	requireAtRest(t, s, "", preset(s)...)
}

func TestSecretHidesTheConfigMap(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap(objects.KappConfig,
		objects.Data{"caCerts": "hidden CA", "httpProxy": "proxy:3128", "appDefaultSyncPeriod": "soon"})
	s.Secret(objects.KappConfig, nil)
	kapp := s.KappController(objects.KappOptions{}).Deployment
	pod := s.Pod(kapp)
	requireAtRest(t, s, "", preset(s)...)

	s.UpdateSecret(objects.KappConfig, objects.Data{"caCerts": customCA})
	s.WaitForFile(pod, objects.KappSidecar, objects.KappCAFile, customCA)
	restartSidecar(s, pod)
	fix := runPreset(s, "fix").Finding(check, kapp)

	assert.Equal(t, "fixed/ConfigMismatch", fix.Verdict())
	assert.Contains(t, fix.Message, "Secret "+s.Namespace+"/"+objects.KappConfig)
	assert.Contains(t, caFile(s, pod), customCA)
}

func TestNoConfigIsHealthy(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	kapp := s.KappController(objects.KappOptions{}).Deployment
	restartSidecar(s, s.Pod(kapp))

	fix := runPreset(s, "fix")

	fix.Expect(check, kapp, "ok/NoConfig")
	assert.Empty(t, fix.Writes.Strings())
}

func TestProxyThatWasRemovedMustBeCleared(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap(objects.KappConfig, objects.Data{"httpProxy": "proxy:3128"})
	kapp := s.KappController(objects.KappOptions{}).Deployment
	pod := s.Pod(kapp)
	s.Exec(pod, objects.KappName, "mv", "/shared/sidecar.sock", "/shared/away")
	s.UpdateConfigMap(objects.KappConfig, nil)
	s.WaitForLog(pod, objects.KappName, "Failed applying CA certificates")
	s.Exec(pod, objects.KappName, "mv", "/shared/away", "/shared/sidecar.sock")

	runPreset(s, "fix").Expect(check, kapp, "fixed/ConfigMismatch")
	assert.Contains(t, s.Logs(pod, objects.KappSidecar), "Clearing http_proxy")
}

func TestFatalConfigForbidsEviction(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret(objects.KappConfig, objects.Data{"caCerts": customCA})
	kapp := s.KappController(objects.KappOptions{}).Deployment

	s.UpdateSecret(objects.KappConfig, objects.Data{"caCerts": customCA, "appDefaultSyncPeriod": "unparsable"})
	runPreset(s, "fix").Expect(check, kapp, "warning/SourceInvalid")

	restartSidecar(s, s.Pod(kapp))
	keys := []string{
		"appDefaultSyncPeriod", "appMinimumSyncPeriod", "packageInstallDefaultSyncPeriod", "kappDeployRawOptions",
	}
	for _, key := range keys {
		s.UpdateSecret(objects.KappConfig, objects.Data{"caCerts": customCA, key: "unparsable"})
		fix := runPreset(s, "fix")
		fix.Expect(check, kapp, "failed/SourceInvalid")
		assert.Contains(t, fix.Finding(check, kapp).Message, "key "+key)
		assert.NotContains(t, fix.Stdout+fix.Stderr, "unparsable")
		fix.RepairsNothing()
	}
}

func TestPresetEvictsOnlyAfterTouching(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap(objects.KappConfig, objects.Data{"caCerts": customCA})
	kapp := s.KappController(objects.KappOptions{}).Deployment
	pod := s.Pod(kapp)
	// With the socket gone, no push arrives until the pod is replaced.
	s.Exec(pod, objects.KappSidecar, "rm", "/shared/sidecar.sock", objects.KappCAFile)

	fix := runPreset(s, "fix")

	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, kapp, pod.Name).Verdict())
	assert.Equal(t, "configmaps", fix.Repairs[0].Resource)
	assert.Len(t, evictions(fix), 1)
	assert.Contains(t, caFile(s, s.Pod(kapp)), customCA)
}

// kappAPIName is held by the test that has the APIService under its real name.
var kappAPIName sync.Mutex

// claimKappAPI waits until no other test has that APIService. Call it before the scenario is made, whose cleanup
// deletes it.
func claimKappAPI(t *testing.T) {
	kappAPIName.Lock()
	t.Cleanup(kappAPIName.Unlock)
}

// The run begins while the sidecar is down, so that its pod is no endpoint of the API.
func TestTheBundleIsGarbageAndTheSidecarIsRestarting(t *testing.T) {
	t.Parallel()
	claimKappAPI(t)
	s := scenario.NewWithPods(t)
	s.Secret(objects.KappConfig, objects.Data{"caCerts": customCA})
	kapp := installKappController(t, s)
	pod := s.Pod(kapp.Deployment)
	s.WaitForFile(pod, objects.KappSidecar, objects.KappCAFile, customCA)
	s.SetCABundle(kapp.APIService, []byte("garbage"))
	s.WaitAPIFails(kapp.APIService)
	// After a second exit the kubelet backs off for ten seconds.
	s.RestartContainer(pod, objects.KappSidecar)
	s.StopContainer(pod, objects.KappSidecar)
	s.WaitForEndpoints(objects.KappService, 0)

	fix := s.Run("", "fix", "--preset=kapp-controller:"+s.Namespace, "-n", s.Namespace).Exits(0)

	fix.Expect("ca-bundle", kapp.APIService, "fixed/InvalidBundle")
	fix.Expect("api-ready", kapp.APIService, "ok/Healthy")
	fix.Expect(check, kapp.Deployment, "fixed/ConfigMismatch")
	require.NoError(t, s.CallAPI(kapp.APIService))
	assert.Contains(t, caFile(s, pod), customCA)
	assert.Equal(t, pod.UID, s.Pod(kapp.Deployment).UID)
}

func TestOneFlagHealsKappController(t *testing.T) {
	t.Parallel()
	claimKappAPI(t)
	s := scenario.NewWithPods(t)
	const asInAJob = "--dial=address"
	flag := "--preset=kapp-controller:" + s.Namespace
	optional := "apiVersion: driftmend.io/v1\nkind: Config\naudit: false\nrevisions: {enabled: false}\n" +
		"presets: [{name: kapp-controller, namespace: " + s.Namespace + ", optional: true}]"
	assert.Equal(t, map[string]int{"skipped": 3}, nonZero(s.Run(optional, "fix").Report.Summary),
		"before the first install")
	assert.Equal(t, 1, s.Run("", "check", flag, "-n", s.Namespace).ExitCode)

	s.Secret(objects.KappConfig, objects.Data{"caCerts": customCA, "httpsProxy": "proxy:3128"})
	kapp := s.KappController(objects.KappOptions{APIService: objects.KappAPIService})
	pod, served := s.Pod(kapp.Deployment), s.CABundle(kapp.APIService)
	s.SetCABundle(kapp.APIService, []byte("garbage"))
	s.WaitAPIFails(kapp.APIService)
	restartSidecar(s, pod)

	broken := s.RunWith(s.LeastPrivileged("", flag, "-n", s.Namespace, "--read-only"),
		"", "check", flag, "-n", s.Namespace, asInAJob)
	assert.Equal(t, "drifted", broken.Finding("ca-bundle", kapp.APIService).Status)
	assert.Equal(t, "drifted", broken.Finding("api-ready", kapp.APIService).Status)
	assert.Equal(t, "drifted", broken.Finding(check, kapp.Deployment).Status)
	assert.Empty(t, broken.Requests.Forbidden().Strings())

	fix := s.RunWith(s.LeastPrivileged("", flag, "-n", s.Namespace), "", "fix", flag, "-n", s.Namespace, asInAJob)
	require.Zero(t, fix.ExitCode)
	assert.Equal(t, "fixed", fix.Finding("ca-bundle", kapp.APIService).Status)
	assert.Equal(t, "ok", fix.Finding("api-ready", kapp.APIService).Status)
	assert.Equal(t, "fixed", fix.Finding(check, kapp.Deployment).Status)
	assert.Empty(t, fix.Requests.Forbidden().Strings())
	assert.Equal(t, string(served), string(s.CABundle(kapp.APIService)))
	assert.NoError(t, s.CallAPI(kapp.APIService))
	assert.Equal(t, pod.UID, s.Pod(kapp.Deployment).UID)
	assert.True(t, strings.HasSuffix(caFile(s, pod), customCA))
	requireAtRest(t, s, "", flag, "-n", s.Namespace)
}

func nonZero(summary map[string]int) map[string]int {
	maps.DeleteFunc(summary, func(_ string, count int) bool { return count == 0 })
	return summary
}
