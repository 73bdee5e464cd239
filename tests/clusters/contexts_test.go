package clusters

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestTwoClustersAndOneThatHangs(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	eastWeb, westWeb, config := deployReader(east), deployReader(west), east.Config(noWaits)
	many := contexts{"east": access(east), "west": access(west), "a-hanging-one": hanging(t, east)}.options(t, east)

	baseline := parse(t, east.RunWith(many, config, "fix", "--context", "west", "--context", "east").Exits(0))
	require.Len(t, baseline.Clusters, 2)
	assert.Equal(t, "west", baseline.Clusters[0].Name, "the order is that of the flags")
	for _, c := range baseline.Clusters {
		assert.True(t, c.Ledger.New, "%s has a ledger of its own", c.Name)
		assert.Empty(t, c.SameAs)
	}

	rotate(west)
	fix := parse(t, east.RunWith(many, config, "fix", "--all-contexts").Exits(3).WritesNothing())

	assert.Equal(t, map[string][]string{
		"east":          {"ok/Healthy"},
		"west":          {"fixed/SourceChanged"},
		"a-hanging-one": {"unknown/Timeout"},
	}, fix.verdicts())
	assert.Equal(t, []int{3, 0, 0}, []int{fix.Clusters[0].ExitCode, fix.Clusters[1].ExitCode, fix.Clusters[2].ExitCode})
	assert.Equal(t, []int{1, 2}, []int{east.ReplicaSets(eastWeb), west.ReplicaSets(westWeb)})
	assert.NotEmpty(t, fix.Version)
	assert.False(t, fix.StartedAt.After(fix.cluster("east").StartedAt))
	assert.False(t, fix.FinishedAt.Before(fix.cluster("a-hanging-one").FinishedAt))
}

// The clusters hang only after their first answer, so nothing but --timeout would end their runs.
func TestClustersThatStopAnsweringDelayNoOther(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	holder, config := webhook(s, false)
	var stalled [20]atomic.Bool
	stalling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/namespaces/kube-system") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		index, err := strconv.Atoi(strings.Split(r.URL.Path, "/")[1])
		assert.NoError(t, err)
		stalled[index].Store(true)
		faulty.Stall(w, r, nil)
	}))
	t.Cleanup(stalling.Close)
	othersHang := make(chan struct{})
	late, err := faulty.Start(access(s), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		select {
		case <-othersHang:
			faulty.Pass(w, r, server)
		case <-r.Context().Done():
		}
	})
	require.NoError(t, err)
	t.Cleanup(late.Close)
	many := contexts{"the-last": {Host: late.URL}}
	for i := range stalled {
		many[fmt.Sprint("stalling-", i)] = &rest.Config{Host: fmt.Sprint(stalling.URL, "/", i)}
	}

	fix := s.StartWith(many.options(t, s), config, "fix", "--all-contexts", "--timeout", "1h")
	for i := range stalled {
		s.Eventually("each of the others hangs", stalled[i].Load)
	}
	close(othersHang)
	s.Eventually("the last is done", func() bool { return strings.Contains(fix.Stderr(), "1 of 21 clusters done") })
	fix.Signal(os.Interrupt)

	verdicts := parse(t, fix.Wait().Exits(3)).verdicts()
	assert.NotEmpty(t, s.CABundle(holder))
	assert.Equal(t, []string{"fixed/EmptyBundle"}, verdicts["the-last"])
	for i := range stalled {
		assert.Contains(t, verdicts[fmt.Sprint("stalling-", i)], "unknown/Interrupted")
	}
}

func TestTwoContextsOfOneClusterRollOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, config := deployReader(s), s.Config(noWaits)
	proxy, err := faulty.Start(access(s), faulty.Pass)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	many := contexts{"direct": access(s), "proxied": {Host: proxy.URL}}.options(t, s)
	s.Run(config, "fix").Exits(0)

	rotate(s)
	result := s.RunWith(many, config, "fix", "--all-contexts").Exits(0)

	fix := parse(t, result)
	assert.Equal(t, map[string]int{"fixed": 1, "ok": 1}, result.Report.Summary, "the second finds nothing left to do")
	assert.Equal(t, "direct", fix.cluster("proxied").SameAs)
	assert.Len(t, result.Repairs, 1)
	assert.Equal(t, 2, s.ReplicaSets(web))
}

func TestThisOneNowInEachCluster(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	deployReader(east)
	many, config := contexts{"east": access(east), "west": access(west)}.options(t, east), closedWindow(east)
	east.RunWith(many, config, "fix", "--all-contexts").Exits(0)
	rotate(east)

	workload := east.Namespace + "/deployment/web"
	fix := east.RunWith(many, config, "fix", "--all-contexts", "--workload", workload, "--now").Exits(1)

	assert.Equal(t, map[string][]string{
		"east": {"fixed/SourceChanged"},
		"west": {"failed/NotFound"},
	}, parse(t, fix).verdicts())
}

func TestContextNamesAreTakenWhole(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	deployReader(east)
	deployReader(west)
	const dn, arn = "cn=ops, o=acme", "arn:aws:eks:eu-west-1:1:cluster/west"
	many, config := contexts{dn: access(east), arn: access(west)}.options(t, east), east.Config(noWaits)
	clusters := func(env string, args ...string) (names []string, merged bool) {
		options := many
		options.Env = strings.Split(env, ";")
		check := parse(t, east.RunWith(options, config, append([]string{"check"}, args...)...).Exits(0))
		for _, f := range check.Findings {
			names = append(names, f.Cluster)
		}
		return names, len(check.Clusters) > 0
	}
	for _, c := range []struct {
		env        string
		args, want []string
	}{
		{"A=", []string{"--context", dn}, []string{dn}},
		{"A=", []string{"--context", dn, "--context=" + arn}, []string{dn, arn}},
		{"DRIFTMEND_CONTEXT=" + dn, nil, []string{dn}},
		{"DRIFTMEND_CONTEXT=" + dn, []string{"--context", arn}, []string{arn}},
		{"DRIFTMEND_CONTEXT=" + dn, []string{"--all-contexts"}, []string{arn, dn}},
		{"DRIFTMEND_ALL_CONTEXTS=true", []string{"--context", dn}, []string{dn}},
	} {
		names, merged := clusters(c.env, c.args...)
		assert.Equal(t, c.want, names, "%s %s", c.env, c.args)
		assert.Equal(t, len(c.want) > 1, merged)
	}
}

func TestEachFaultOfAContextIsItsOwn(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	_, config := webhook(s, true)
	newcomer := s.Cluster.ConfigFor(cluster.User{Name: "newcomer"})
	stranger := s.Cluster.Others[0].ConfigFor(operator(s))
	loggedOut := access(s)
	stranger.Host, stranger.CAData = newcomer.Host, newcomer.CAData
	plugin := filepath.Join(t.TempDir(), "login")
	require.NoError(t, os.WriteFile(plugin, []byte("#!/bin/sh\nexit 1\n"), 0o700))
	loggedOut.CertData, loggedOut.KeyData = nil, nil
	loggedOut.ExecProvider = &clientcmdapi.ExecConfig{
		APIVersion:      "client.authentication.k8s.io/v1",
		Command:         plugin,
		InteractiveMode: clientcmdapi.IfAvailableExecInteractiveMode,
	}
	many := contexts{
		"healthy": access(s), "newcomer": newcomer, "stranger": stranger, "logged-out": loggedOut, "no-server": {},
	}.options(t, s)

	hints := map[string]string{}
	for _, f := range parse(t, s.RunWith(many, config, "check", "--all-contexts").Exits(3)).Findings {
		hints[f.Cluster] += f.Status + ": " + f.Hint
	}
	assert.Equal(t, "ok: ", hints["healthy"])
	assert.Contains(t, hints["newcomer"], "unknown: grant ")
	assert.Contains(t, hints["stranger"], "unknown: the API server does not accept the credentials")
	assert.Contains(t, hints["logged-out"], "unknown: log in again")
	assert.Contains(t, hints["no-server"], "unknown: mend this context")

	s.RunWith(many, config, "fix", "--all-contexts", "--lenient").Exits(0)
	s.RunWith(many, config, "check", "--all-contexts", "--fail-on", "unknown").Exits(1)
}

func TestWaitPassesWhenEveryClusterIsHealthy(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	_, config := webhook(east, true)
	webhook(west, false)
	up := make(chan struct{})
	starting, err := faulty.Start(access(east), func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		select {
		case <-up:
			faulty.Pass(w, r, server)
		default:
			faulty.Cut(w, r, server)
		}
	})
	require.NoError(t, err)
	t.Cleanup(starting.Close)
	many := contexts{"east": {Host: starting.URL}, "west": access(west)}.options(t, east)

	wait := east.StartWith(many, config, "wait", "--all-contexts")
	east.Eventually("both causes are logged", func() bool {
		return strings.Contains(wait.Stderr(), "waiting for Cluster east") &&
			strings.Contains(wait.Stderr(), "waiting for ValidatingWebhookConfiguration")
	})
	close(up)
	west.Run(config, "fix").Exits(0)

	assert.Equal(t, map[string][]string{
		"east": {"ok/Healthy"},
		"west": {"ok/Healthy"},
	}, parse(t, wait.Wait().Exits(0).WritesNothing()).verdicts())
}

func TestWaitFailsForAClusterThatNeverAnswers(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	many := contexts{"hanging": hanging(t, s), "off": switchedOff(s)}.options(t, s)
	wait := parse(t, s.RunWith(many, "", "wait", "--all-contexts", "--timeout", "3s").Exits(1))
	assert.Equal(t, map[string][]string{"hanging": {"unknown/Timeout"}, "off": {"unknown/Unreachable"}}, wait.verdicts())
}
