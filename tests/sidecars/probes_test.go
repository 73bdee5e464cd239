package sidecars_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// showcase shows what it has loaded, and its digest, in files, over HTTP and in
// its log. It loads with Windows line ends, and again when /tmp/load is run.
const showcase = `mkdir /tmp/www
cat > /tmp/load <<'END'
sed 's/$/\r/' /config/value > /tmp/www/value
sha256sum /config/value > /tmp/www/digest
cat /tmp/www/value /tmp/www/digest > /tmp/www/all
cat /tmp/www/all >> /tmp/log
END
sh /tmp/load
httpd -p 127.0.0.1:9901 -h /tmp/www
exec tail -n +1 -f /tmp/log`

func TestEveryProbeWithEveryMatcher(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret("settings", objects.Data{"value": "mode: old\nretries: 1\n"})
	web := s.Deploy("web", objects.Sidecar("proxy"), objects.Shell(showcase), objects.MountSecret("settings", "/config"))
	pod := s.Pod(web)
	s.WaitForLog(pod, "proxy", "/config/value")
	s.NextSecond()
	s.UpdateSecret("settings", objects.Data{"value": "mode: new\nretries: 2\n"})
	s.WaitForFile(pod, "proxy", "/config/value", "new")

	var probes, complaints []string
	for _, m := range []struct{ matcher, file, complaint string }{
		{"containsKey: value", "all", "does not contain key value"},
		{"equalsKey: value", "value", "differs from key value"},
		{"sha256OfKey: value", "digest", "does not show the SHA-256 of key value"},
		{"matches: '^mode: new$'", "all", `does not match "^mode: new$"`},
	} {
		for probe, name := range map[string]string{
			"file: /tmp/www/" + m.file:                  "file /tmp/www/" + m.file,
			"exec: [cat, /tmp/www/" + m.file + "]":      "exec cat /tmp/www/" + m.file,
			"http: {port: 9901, path: /" + m.file + "}": "http GET :9901/" + m.file,
			"log: {}": "log",
		} {
			probes, complaints = append(probes, "{"+probe+", "+m.matcher+"}"), append(complaints, name+" "+m.complaint)
		}
	}
	config := configOf(s, "container: proxy, source: secret/settings, repair: [{exec: [sh, /tmp/load]}], "+
		"expect: ["+strings.Join(probes, ", ")+"]")

	stale := s.Run(config, "check")
	assert.Equal(t, 1, stale.ExitCode)
	assert.Equal(t, "drifted/ConfigMismatch", stale.PartFinding(check, web, pod.Name).Verdict())
	assert.Subset(t, strings.Split(stale.Finding(check, web).Evidence, "; "), complaints)

	fixed := s.Run(config, "fix").Finding(check, web)
	assert.Equal(t, "fixed/ConfigMismatch", fixed.Verdict())
	assert.Contains(t, fixed.Evidence, "16 probes passed")
	requireAtRest(t, s, config)
}

func TestEachPodIsJudgedAlone(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy(), objects.Native(), objects.Replicas(3))
	pods := s.Pods(web)
	reloaded, stale, ignored := pods[0], pods[1], pods[2]
	s.Exec(reloaded, "proxy", "wget", "-qO-", "--post-data=", "http://127.0.0.1:9901/reload")
	s.Update(ignored, func() { ignored.Annotations = map[string]string{"driftmend.io/ignore": "true"} })

	fix := s.Run(ladderOf(s, reload), "fix")

	assert.Equal(t, "ok/Healthy", fix.PartFinding(check, web, reloaded.Name).Verdict())
	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, stale.Name).Verdict())
	assert.Equal(t, "skipped/Ignored", fix.PartFinding(check, web, ignored.Name).Verdict())
	assert.Equal(t, 2, strings.Count(s.Logs(reloaded, "proxy"), "config loaded"), "a healthy pod is not called")
	assert.Equal(t, "upstream: old\n", loadedConfig(s, ignored))
}

func TestProbeThatCannotRunRepairsNothing(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("settings", objects.Data{"value": "v"})
	web := s.Deploy("web", objects.Sidecar("bare", "idle"), objects.Bare(), objects.Sidecar("odd"), objects.Shell(`
mkdir -p /tmp/www/cgi-bin /tmp/www/dir; truncate -s 4G /tmp/www/huge
printf '#!/bin/sh\nexec sleep 600' > /tmp/www/cgi-bin/hang; chmod +x /tmp/www/cgi-bin/hang
httpd -p 127.0.0.1:9901 -h /tmp/www; echo serving; exec sleep 600`))
	s.WaitForLog(s.Pod(web), "odd", "serving")

	for _, c := range []struct{ name, container, probe, evidence string }{
		{"no cat", "bare", "file: /fixture", "executable file not found"},
		{"no such command", "odd", "exec: [sh, -c, absent]", "exit code 127"},
		{"unreadable file", "odd", "file: /tmp/www", "cat exited 1"},
		{"file of gigabytes", "odd", "file: /tmp/www/huge", "the output is too large"},
		{"response of gigabytes", "odd", "http: {port: 9901, path: /huge}", "the output is too large"},
		{"command that hangs", "odd", `exec: [sleep, "600"]`, "no answer in"},
		{"response that hangs", "odd", "http: {port: 9901, path: /cgi-bin/hang}", "no answer in"},
		{"redirect", "odd", "http: {port: 9901, path: /dir}", "returned status 302"},
	} {
		fix := s.Run(configOf(s, fmt.Sprintf(`container: %s, source: configmap/settings, expect: [{%s, containsKey: value}],
  repair: [{touch: configmap/settings}, {evict: {}}]`, c.container, c.probe)), "fix")

		assert.Equal(t, 3, fix.ExitCode, c.name)
		assert.Equal(t, "unknown/ProbeFailed", fix.Finding(check, web).Verdict(), c.name)
		assert.Contains(t, fix.Finding(check, web).Evidence, c.evidence, c.name)
		assert.Empty(t, fix.Repairs.Strings(), c.name)
	}
}

func TestCommandsPassThroughNoShell(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	const text = "$(touch /tmp/expanded); `id` * | x"
	s.ConfigMap("settings", objects.Data{"value": text})
	web := s.Deploy("web")

	fix := s.Run(configOf(s, fmt.Sprintf(`container: app, source: configmap/settings,
  expect: [{exec: [echo, %q], equalsKey: value}, {file: "/tmp/a b;$c", matches: "^$"}], `+
		`repair: [{exec: [touch, "/tmp/a b;$c"]}]`, text)), "fix")

	fix.Expect(check, web, "fixed/ConfigMismatch")
	assert.Equal(t, "a b;$c\n", s.Exec(s.Pod(web), objects.App, "ls", "/tmp"))
}

// lateVolume changes the proxy's config, and keeps the kubelet from refreshing
// the volume until release is called: it cannot while a listed key is missing.
func lateVolume(s *scenario.Scenario) (web *appsv1.Deployment, release func()) {
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n", "extra": ""})
	web = s.Deploy("web", objects.Sidecar("proxy", "server"),
		objects.Mount(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: "proxy-config"},
			Items:                []corev1.KeyToPath{{Key: "config.yaml", Path: "config.yaml"}, {Key: "extra", Path: "extra"}},
		}}, "/config"))
	s.WaitForLog(s.Pod(web), "proxy", "listening on")
	s.UpdateConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: new\n"})
	return web, func() { s.UpdateConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: new\n", "extra": ""}) }
}

func TestLateVolumeThatNoProbeReadsHoldsBackTheEviction(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web, release := lateVolume(s)
	pod := s.Pod(web)

	running := s.Start(configOf(s, `container: proxy, source: configmap/proxy-config,
  expect: [{http: {port: 9901, path: /config}, equalsKey: config.yaml}], repair: [`+reload+", "+evict+"]"), "fix")
	s.Eventually("two reloads have come too early", func() bool {
		return strings.Count(s.Logs(pod, "proxy"), "config loaded") >= 3
	})
	release()
	fix := running.Wait()

	fix.Expect(check, web, "fixed/ConfigMismatch")
	fix.RepairsNothing()
}

func TestVolumeNotRefreshedYet(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web, release := lateVolume(s)
	pod := s.Pod(web)
	config := ladderOf(s, reload, evict)

	early := s.Run(config, "check")
	assert.Zero(t, early.ExitCode)
	early.Expect(check, web, "pending/VolumeNotRefreshed")

	running := s.Start(config, "fix")
	s.Eventually("it waits", func() bool { return strings.Contains(running.Stderr(), "the kubelet has not yet") })
	release()
	fix := running.Wait()

	fix.Expect(check, web, "fixed/ConfigMismatch")
	assert.Empty(t, evictions(fix).Strings())
	assert.Equal(t, 2, strings.Count(s.Logs(pod, "proxy"), "config loaded"), "it is reloaded once, after the refresh")
}

func TestLogLinesFromBeforeTheChangeDoNotCount(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	config := configOf(s, `container: proxy, source: configmap/proxy-config, expect: [{log: {}, matches: config loaded}],
  repair: [{exec: [kill, -HUP, "1"]}]`)
	require.Contains(t, s.Logs(s.Pod(web), "proxy"), "config loaded")

	s.Run(config, "check").Expect(check, web, "drifted/ConfigMismatch")
	s.Run(config, "fix").Expect(check, web, "fixed/ConfigMismatch")
	assert.Equal(t, "upstream: new\n", loadedConfig(s, s.Pod(web)))
	requireAtRest(t, s, config)
}

func TestRotatedLogEvictsNothing(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
	web := s.Deploy("web", proxy("-flood=1200"))
	pod := s.Pod(web)
	s.Eventually("the kubelet has rotated the log", func() bool {
		head, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).
			GetLogs(pod.Name, &corev1.PodLogOptions{Container: "proxy", LimitBytes: new(int64(200))}).DoRaw(t.Context())
		return err == nil && strings.Contains(string(head), "xxx") && !strings.Contains(string(head), "config loaded")
	})

	fix := s.Run(configOf(s, "container: proxy, source: configmap/proxy-config, "+
		"expect: [{log: {}, matches: config loaded}], repair: [{evict: {}}]"), "fix")

	assert.Equal(t, 3, fix.ExitCode)
	fix.Expect(check, web, "unknown/LogRotated")
	fix.RepairsNothing()
}

func TestUnusableSourceRepairsNothing(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := s.Deploy("web", objects.Hollow(), objects.Sidecar("proxy", "idle"))
	config := configOf(s, proxyProbes+", repair: [{touch: configmap/proxy-config}, {restart: {}}]")

	absent := s.Run(config, "fix")
	absent.Expect(check, web, "failed/SourceMissing")
	absent.RepairsNothing()

	s.ConfigMap("proxy-config", objects.Data{"config.yml": "upstream: new"})
	misspelt := s.Run(config, "fix")
	misspelt.Expect(check, web, "failed/SourceInvalid")
	assert.Contains(t, misspelt.Finding(check, web).Message, "has no key config.yaml")
	misspelt.RepairsNothing()
}
