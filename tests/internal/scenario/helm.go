package scenario

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// Command returns a program that is to run as the cluster's administrator.
func (s *Scenario) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), program, args...)
	// Helm and kubectl keep caches in the home directory.
	cmd.Env = []string{"HOME=" + s.t.TempDir(), "KUBECONFIG=" + s.Cluster.Kubeconfig, "PATH=" + os.Getenv("PATH")}
	return cmd
}

// InstallChart installs or upgrades the chart in the state namespace, with a CronJob that never
// runs. It returns the chart's ServiceAccount, so that the test can run in the CronJob's place.
func (s *Scenario) InstallChart(config string, flags ...string) RunOptions {
	s.t.Helper()
	s.UpgradeChart(config, flags...)
	user := cluster.ServiceAccount(s.StateNamespace, "driftmend")
	secrets := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"get"}}
	s.WaitAllowed(user, s.Namespace, secrets)
	return RunOptions{User: user}
}

// UpgradeChart is InstallChart for a config that may leave out the test's namespace.
func (s *Scenario) UpgradeChart(config string, flags ...string) {
	s.t.Helper()
	root, err := cluster.ModuleRoot()
	require.NoError(s.t, err)
	path := filepath.Join(s.t.TempDir(), "config.yaml")
	require.NoError(s.t, os.WriteFile(path, []byte(config), 0o600))
	s.helm(append([]string{
		"upgrade", "--install", "driftmend", filepath.Join(root, "charts", "driftmend"),
		"--set", "cronJob.suspend=true", "--set-file", "config=" + path,
	}, flags...)...)
}

// UninstallChart undoes InstallChart.
func (s *Scenario) UninstallChart() {
	s.t.Helper()
	s.helm("uninstall", "driftmend")
}

func (s *Scenario) helm(args ...string) {
	s.t.Helper()
	output, err := s.Command(s.Tool(tools.Helm4), append(args, "--namespace", s.StateNamespace)...).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
}
