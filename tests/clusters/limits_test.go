package clusters

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAHookKeepsToTheWindowOfTheInstallationWhoseLedgerItShares(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, config := deployReader(s), s.Config(noWaits)
	install(t, s, root, s.StateNamespace, "driftmend", closedWindow(s))
	hook := s.LeastPrivileged(config)
	first := s.RunWith(hook, config, "fix").Exits(0)
	assert.Empty(t, first.Requests.Where(audit.Event.SeeksInstallation).Strings(), "no restart, so no limit")
	rotate(s)

	held := s.RunWith(hook, config, "fix").Exits(0).RepairsNothing().Expect("revision", web, "pending/OutsideWindow")

	assert.Contains(t, held.Message, "the installation "+s.StateNamespace+"/driftmend")
	assert.Contains(t, s.Run(config, "check").Finding("revision", web).Hint, "the next maintenance window opens")
	s.RunWith(hook, config, "fix", "--now").Exits(0).Expect("revision", web, "fixed/SourceChanged")
}

func TestALaptopKeepsToTheBudgetOfAnInstallationInAnotherNamespace(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	deployReader(s)
	s.Deploy("worker", objects.Hollow(), objects.Annotated("driftmend.io/revisions", "true"), objects.EnvFromSecret("db"))
	install(t, s, root, s.Namespace, "driftmend", s.Config("restarts: {maxPerRun: 1}"),
		"mode=resident", "stateNamespace="+s.StateNamespace)
	s.Run(noWaits, "fix", "-n", s.Namespace).Exits(0)
	rotate(s)

	fix := s.Run(noWaits, "fix", "-n", s.Namespace).Exits(0)

	assert.Len(t, fix.Landed(), 1)
	assert.Contains(t, fix.Stdout, "restarts.maxPerRun (1)")
}

func TestLimitsThatCannotBeReadAreReported(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, config := deployReader(s), s.Config(noWaits)
	install(t, s, root, s.StateNamespace, "mounted", "", "extraArgs={--config=/etc/driftmend.yaml}")
	s.Run(config, "fix").Exits(0)
	rotate(s)

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect("revision", web, "fixed/SourceChanged")
	assert.Contains(t, fix.Stdout, "LimitsUnread")
	assert.Contains(t, fix.Stdout, "its config is the file /etc/driftmend.yaml")
	newcomer := scenario.RunOptions{User: cluster.User{Name: s.Namespace}}
	refused := s.RunWith(newcomer, "", "fix", "--installed", s.StateNamespace).Exits(3).WritesNothing()
	assert.Contains(t, refused.Stderr,
		`grant {apiGroups: ["batch"], resources: [cronjobs], verbs: [list]} in namespace `+s.StateNamespace)
}

func TestALaptopKeepsToTheSharedSourcesOfAnInstallation(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	other := s.In(s.Namespace + "-2")
	deployReader(s)
	deployReader(other)
	install(t, s, root, s.StateNamespace, "driftmend", s.Config("restarts: {sharedSources: [secret/db]}"))
	both := []string{"fix", "--no-wait", "-n", s.Namespace, "-n", other.Namespace}
	s.Run("restarts: {settle: 0s}", both...).Exits(0)
	rotate(s)
	rotate(other)
	s.NextSecond()

	assert.Len(t, s.Run("restarts: {settle: 0s}", both...).Exits(0).Landed(), 1)
}
