// Package upgrade holds the scenarios in which a release runs first, and
// today's driftmend takes over what it left.
package upgrade

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	root = "../.."
	pack = "./jobs/internal/pack"

	// noWaits is the part of a config that lets a restart begin and end at once.
	noWaits = "restarts: {settle: 0s, soak: 0s, maxPerWorkloadPerHour: 0}"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{
		Level:    cluster.Node,
		Programs: []string{scenario.Driftmend, pack},
		Releases: []string{released.First, released.Last},
		Tools:    []tools.Tool{tools.Helm3, tools.Helm4},
	})
}

// releaseOf skips the test in a checkout that lacks the history.
func releaseOf(t *testing.T, s *scenario.Scenario, commit string) cluster.Release {
	t.Helper()
	release, err := s.Cluster.Release(commit)
	if err != nil {
		scenario.Skip(t, err.Error())
	}
	return release
}

// fromEachRelease runs a test in parallel for each release's commit.
func fromEachRelease(t *testing.T, test func(t *testing.T, commit string)) {
	for _, commit := range []string{released.First, released.Last} {
		t.Run(commit[:7], func(t *testing.T) {
			t.Parallel()
			test(t, commit)
		})
	}
}

// deployReader runs a hollow Deployment that has opted in, and reads a Secret.
func deployReader(s *scenario.Scenario, name, secret string) *appsv1.Deployment {
	optedIn := objects.Annotated("driftmend.io/revisions", "true")
	return s.Deploy(name, objects.Hollow(), optedIn, objects.EnvFromSecret(secret))
}

func password(value string) objects.Data { return objects.Data{"PASSWORD": value} }

// rollouts counts those of each Deployment, by name.
func rollouts(s *scenario.Scenario, deployments ...*appsv1.Deployment) map[string]int {
	counts := map[string]int{}
	for _, deployment := range deployments {
		counts[deployment.Name] = s.ReplicaSets(deployment) - 1
	}
	return counts
}
