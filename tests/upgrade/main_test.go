// Package upgrade holds the scenarios in which the last release runs first, and
// today's driftmend takes over what it left.
package upgrade

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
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
		Release:  true,
		Tools:    []tools.Tool{tools.Helm3, tools.Helm4},
	})
}

// lastRelease skips the test in a checkout that lacks the history.
func lastRelease(t *testing.T, s *scenario.Scenario) cluster.Release {
	t.Helper()
	release, err := s.Cluster.Release()
	if err != nil {
		scenario.Skip(t, err.Error())
	}
	return release
}

// deployReader runs a hollow Deployment that has opted in, and reads a Secret.
func deployReader(s *scenario.Scenario, name, secret string) *appsv1.Deployment {
	return s.Deploy(name, objects.Hollow(), objects.Annotated("driftmend.io/revisions", "true"), objects.EnvFromSecret(secret))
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
