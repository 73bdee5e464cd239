// Package cluster runs a program beside a real, throwaway Kubernetes cluster.
//
// Run executes the calling program three times, one inside the other:
//
//	outer  finds and builds programs, waits, and cleans up
//	init   is PID 1 of new network, mount and PID namespaces
//	inner  starts the cluster and calls the body
//
// So the body and all its children live on the cluster's network, which has no
// way out, and the kernel ends them all when any of the three ends.
package cluster

import (
	"errors"
	"net/netip"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

// Level says how much of Kubernetes runs. Each includes those before it.
type Level int

const (
	// API is etcd and the API server.
	API Level = iota
	// ControlPlane adds the controllers, the scheduler and a hollow node.
	ControlPlane
	// Node adds containerd, a kubelet and kube-proxy. It needs root.
	Node
)

// Options describes the cluster that Run starts.
type Options struct {
	// Level is lowered from Node to ControlPlane where no node can start.
	Level Level
	// Others is the number of further clusters on the same network. They have no real node.
	Others int
	// Programs are main packages to build, such as "./runner/cmd/driftmend".
	Programs []string
	// Releases names the commits of driftmend's releases to build too, from the git history.
	Releases []string
	// Tools are wanted besides those that the cluster needs. It starts without them.
	Tools []tools.Tool
	// AdmissionPolicies turns on MutatingAdmissionPolicy, which is in beta in Kubernetes 1.34.
	AdmissionPolicies bool
	// NoAudit turns the audit log off, for benchmarks.
	NoAudit bool
	// Greeting is printed once, before the wait for programs to be fetched and built.
	Greeting string
}

// ErrUnsupported is wrapped by Run when this machine can run no cluster at all.
var ErrUnsupported = errors.New("no test cluster can run here")

// LogsVariable names the environment variable that, set to a directory, keeps
// the logs of the cluster there.
const LogsVariable = "TESTCLUSTER_LOGS"

// RaceVariable names the environment variable that, set to true, builds
// Options.Programs with the race detector.
const RaceVariable = "TESTCLUSTER_RACE"

// NodeName is the name of the real node.
const NodeName = "node"

// The address plan. None of it is reachable from outside the namespace.
var (
	serviceRange = netip.MustParsePrefix("10.96.0.0/16")
	localRange   = netip.MustParsePrefix("10.97.0.0/16") // for NewAddress
	hollowRange  = netip.MustParsePrefix("10.98.0.0/16")
	podRange     = netip.MustParsePrefix("10.99.0.0/16")
	nodeIP       = podRange.Addr().Next()
)
