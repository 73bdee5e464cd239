package teams

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestCheckAndDryRunSayWhatFixWillDo(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	canary, other := onDB(s, "a"), onDB(s, "b")
	closed, opens := closedWindow()
	baseline(s, limits(s, ""))
	setPassword(s, "second")
	reader := s.LeastPrivileged(limits(s, ""), "--read-only")

	for _, run := range []func(config string) scenario.Result{
		func(config string) scenario.Result { return s.RunWith(reader, config, "check").WritesNothing() },
		func(config string) scenario.Result { return s.Run(config, "fix", "--dry-run") },
	} {
		shut, open := run(limits(s, "windows: "+closed)).Exits(1), run(limits(s, "")).Exits(1)

		assert.Equal(t, "driftmend fix holds it back for now: the next maintenance window opens at "+opens,
			shut.Expect(revision, canary, "drifted/SourceChanged").Hint)
		assert.Contains(t, shut.Stdout, `"until": "`+opens+`"`)
		assert.Equal(t, "driftmend fix rolls it", open.Finding(revision, canary).Hint)
		assert.Contains(t, open.Finding(revision, other).Hint, "it waits for the canary, Deployment "+s.Namespace+"/a")
		for _, request := range append(shut.Requests, open.Requests...) {
			assert.NotEqual(t, "leases", request.Resource)
			assert.True(t, request.Verb == "get" || request.Verb == "list" || strings.Contains(request.URI, "dryRun=All"),
				"%s", request)
		}
	}
}

func TestThisOneNow(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	server := onDB(s, "a")
	web := onDB(s, "web")
	client := onDB(s, "client", objects.Annotated("driftmend.io/after", "deployment/a"))
	untracked := s.Deploy("untracked", objects.Hollow())
	closed, _ := closedWindow()
	config := limits(s, "settle: 1h, windows: "+closed)
	baseline(s, config)
	setPassword(s, "second")

	s.Run(config, "fix", "--workload", ref(web)).Exits(0).RepairsNothing().Expect(revision, web, "pending/OutsideWindow")
	assert.Equal(t, "driftmend fix rolls it",
		s.Run(config, "fix", "--workload", ref(web), "--now", "--dry-run").Finding(revision, web).Hint)
	s.Run(config, "fix", "--workload", ref(client), "--now").Exits(0).RepairsNothing().
		Expect(revision, client, "pending/AwaitingPredecessor")

	fix := s.Run(config, "fix", "--workload", ref(web), "--now").Exits(0)

	fix.Expect(revision, web, fixed)
	assert.Len(t, fix.Report.Findings, 1)
	assert.Equal(t, []string{"patch deployments " + s.Namespace + "/web 200"}, fix.Landed().Strings())
	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, server, "pending/OutsideWindow")

	s.Run(config, "fix", "--workload", ref(untracked)).Exits(0).Expect("runner", untracked, "warning/NotTracked")
	assert.Contains(t, s.Run(config, "fix", "--workload", s.Namespace+"/deployment/typo").Exits(1).Stdout,
		"typo does not exist")
}

func TestBadFlagsSendNoRequest(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	for command, want := range map[string]string{
		"fix --workload=":                             `--workload: "" is not of the form NAMESPACE/KIND/NAME`,
		"fix --workload shop/pod/web":                 `the kind "pod" is not one of`,
		"fix --workload shop/deploy/web -n bank":      "--namespace leaves out its namespace, shop",
		"fix --workload shop/deploy/web --watch":      "--workload: it is for one run",
		"fix --now --schedule @hourly":                "--now: it is for one run",
		"explain":                                     "name a workload or a reason",
		"explain --workload shop/deploy/web -o junit": "explain prints only table or json",
	} {
		result := s.Run("", strings.Fields(command)...).Exits(2)
		assert.Contains(t, result.Stderr, want)
		assert.Empty(t, result.Requests.Strings(), command)
	}
}
