package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // For kubeconfigs with an auth-provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/installation"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

const dialAuto = "auto"

var dialModes = []string{dialAuto, string(runner.ByAddress), string(runner.ByPortForward)}

// connection is the way to a cluster.
type connection struct {
	rest *rest.Config
	// ownNamespace is the pod's, and empty outside a cluster.
	ownNamespace string
	routes       []runner.Route
}

// kubeconfigRules finds the kubeconfig as kubectl does.
func (s *settings) kubeconfigRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	// Migration would move files about in the user's home.
	rules.ExplicitPath, rules.MigrationRules = s.String("kubeconfig"), nil
	return rules
}

var errNoCluster = errors.New("no cluster to talk to: there is no kubeconfig, and no ServiceAccount token of a pod; see --kubeconfig")

func (s *settings) connect() (connection, error) {
	switch {
	case s.member != nil:
		return s.member.connection, nil
	case s.many():
		return connection{}, fmt.Errorf("%s works on one cluster: name it with one --context", s.Command.Name)
	case len(s.contexts) == 1:
		s.cluster = s.contexts[0]
	}
	return s.connectBy(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(s.kubeconfigRules(), &clientcmd.ConfigOverrides{CurrentContext: s.cluster}))
}

func (s *settings) connectBy(loader clientcmd.ClientConfig) (connection, error) {
	restConfig, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) && s.member == nil {
		return connection{}, errNoCluster
	}
	if err != nil {
		return connection{}, fmt.Errorf("kubeconfig: %w", err)
	}
	raw, err := loader.RawConfig()
	if err != nil {
		return connection{}, fmt.Errorf("kubeconfig: %w", err)
	}
	s.cluster = cmp.Or(s.cluster, raw.CurrentContext)

	// From outside, a pod's address may be unroutable, or another host's.
	c := connection{rest: restConfig, routes: []runner.Route{runner.ByPortForward, runner.ByAddress}}
	if inCluster := len(raw.Clusters) == 0; inCluster {
		c.routes = []runner.Route{runner.ByAddress, runner.ByPortForward}
		if c.ownNamespace, _, err = loader.Namespace(); err != nil {
			return connection{}, fmt.Errorf("find the pod's namespace: %w", err)
		}
	}
	if route := s.String("dial"); route != dialAuto {
		c.routes = []runner.Route{runner.Route(route)}
	}

	restConfig.UserAgent = userAgent()
	if user := s.String("as"); user != "" {
		restConfig.Impersonate = rest.ImpersonationConfig{UserName: user}
	}
	// Concurrency is bounded, and the API server has its own fairness.
	restConfig.QPS = -1
	if qps := s.Float64("qps"); qps > 0 {
		restConfig.QPS, restConfig.Burst = float32(qps), int(math.Ceil(min(qps, math.MaxInt16)))
	}
	return c, nil
}

// client is for the requests that come before a run.
func (c connection) client(timeout time.Duration) (*kube.Client, error) {
	return kube.New(c.rest, kube.Options{Timeout: timeout, Routes: c.routes})
}

// newRunner connects the engine to the cluster.
func (s *settings) newRunner(in config.Invocation) (*runner.Runner, error) {
	c, err := s.connect()
	if err != nil {
		return nil, err
	}
	in.StateNamespace, in.OwnNamespace = cmp.Or(s.stateNamespace(), c.ownNamespace, runner.DefaultStateNamespace), c.ownNamespace
	if s.installed != nil {
		in.OwnNamespace = s.installed.namespace
	}
	options := s.options(in)
	options.Routes, options.Progress = c.routes, s.progress()
	s.notifications.rest, s.notifications.stateNamespace = c.rest, in.StateNamespace
	// A config that lists its namespaces keeps the run to those.
	options.FindLimits = installation.Limits(options.StateNamespace, len(options.Scope.Namespaces) == 0 && c.ownNamespace == "")
	return runner.New(c.rest, options)
}
