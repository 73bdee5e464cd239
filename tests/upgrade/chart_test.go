package upgrade

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	chart = "charts/driftmend"
	// The charts may name the same version, so each image gets one of its own.
	todaysVersion = "0.0.0-today"
)

// The post-hook runs fix at each install and upgrade, and Helm waits for it.
func TestHelmUpgradeRestartsNoWorkload(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		helm         tools.Tool
		mode, commit string
		// reuseValues hides today's defaults, so a template meets no key that was added since.
		reuseValues bool
	}{
		"cronjob with reused values":  {tools.Helm3, "cronjob", released.First, true},
		"watch with reused values":    {tools.Helm3, "watch", released.Last, true},
		"resident with a values file": {tools.Helm4, "resident", released.First, false},
		"cronjob with a values file":  {tools.Helm4, "cronjob", released.Last, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			release, releasedVersion := releaseOf(t, s, c.commit), "0.0.0-g"+c.commit[:7]
			loadImage(t, s, release.Source, releasedVersion)
			loadImage(t, s, root, todaysVersion)
			helm := func(command, source, version string, flags ...string) {
				t.Helper()
				cmd := exec.CommandContext(t.Context(), s.Tool(c.helm), command, "driftmend", filepath.Join(source, chart),
					"--namespace", s.StateNamespace, "--set=image.tag="+version)
				// Helm keeps caches in the home directory.
				cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + s.Cluster.Kubeconfig}
				cmd.Args = append(cmd.Args, flags...)
				require.NoError(t, run(cmd))
				if c.mode != "cronjob" {
					s.WaitRolledOut(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend"}})
				}
			}
			// Users copy the whole of values.yaml, so every key of the release must stay valid.
			copied := filepath.Join(release.Source, chart, "values.yaml")
			values := []string{"--values", copied, "--values", writeValues(t, s, c.mode)}

			s.Secret("db", password("first"))
			s.Secret("mail", password("first"))
			s.Secret("cache", password("first"))
			all := []*appsv1.Deployment{
				deployReader(s, "rolled", "db"),
				deployReader(s, "untouched", "mail"),
				deployReader(s, "suspect", "cache"),
			}
			// A change before the first run is only a suspicion, and must remain one.
			s.NextSecond()
			s.UpdateSecret("cache", password("second"))
			helm("install", release.Source, releasedVersion, values...)
			s.UpdateSecret("db", password("second"))
			helm("upgrade", release.Source, releasedVersion, values...)
			before := map[string]int{"rolled": 1, "untouched": 0, "suspect": 0}
			require.Equal(t, before, rollouts(s, all...))

			if c.reuseValues {
				values = []string{"--reuse-values"}
			}
			helm("upgrade", root, todaysVersion, values...)

			assert.Equal(t, before, rollouts(s, all...))
			requests := todaysRequests(t, s)
			require.NotEmpty(t, requests, "today's image ran")
			notEvent := func(e audit.Event) bool { return e.Resource != "events" }
			assert.Empty(t, requests.Writes().Outside(s.StateNamespace).Where(notEvent).Strings())

			// An installation that had gone blind would restart nothing either.
			s.UpdateSecret("mail", password("second"))
			helm("upgrade", root, todaysVersion, values...)
			assert.Equal(t, map[string]int{"rolled": 1, "untouched": 1, "suspect": 0}, rollouts(s, all...))
		})
	}
}

func writeValues(t *testing.T, s *scenario.Scenario, mode string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "values.yaml")
	values := fmt.Appendf(nil, `
mode: %s
cronJob: {suspend: true}
hooks: {deployer: helm}
config: {namespaces: [%s], %s}`, mode, s.Namespace, noWaits)
	require.NoError(t, os.WriteFile(path, values, 0o600))
	return path
}

// todaysRequests returns what today's image has asked for, in the hooks too.
func todaysRequests(t *testing.T, s *scenario.Scenario) (all audit.Events) {
	t.Helper()
	for _, account := range []string{"driftmend", "driftmend-pre-hook"} {
		events, err := s.Cluster.Audit.Since(t.Context(), 0, cluster.ServiceAccount(s.StateNamespace, account).Name)
		require.NoError(t, err)
		all = append(all, events...)
	}
	return all.Where(func(e audit.Event) bool { return strings.Contains(e.UserAgent, todaysVersion) })
}

// imageLoads holds, by version, a function that loads the image once.
var imageLoads sync.Map

// loadImage has the node hold the image of a source tree.
func loadImage(t *testing.T, s *scenario.Scenario, source, version string) {
	t.Helper()
	load := func() error {
		dir := t.TempDir()
		// Without -trimpath, the build shares its cache with the programs of the tests.
		cmd := exec.CommandContext(t.Context(), s.Cluster.Program(pack),
			"image", "-dir", dir, "-version", version, "-trimpath=false", "-platforms=linux/"+runtime.GOARCH)
		cmd.Dir = source
		if err := run(cmd); err != nil {
			return err
		}
		archive, err := os.ReadFile(filepath.Join(dir, "driftmend_"+version+"_image.tar"))
		if err != nil {
			return err
		}
		return s.Cluster.ImportImage(t.Context(), bytes.NewReader(archive))
	}
	once, _ := imageLoads.LoadOrStore(version, sync.OnceValue(load))
	require.NoError(t, once.(func() error)())
}

// run returns an error that holds all that cmd printed.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
