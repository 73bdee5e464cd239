package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/rs/zerolog"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // For kubeconfigs with an auth-provider.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/installation"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// firstAnswerTimeout bounds a request that comes before the run. A report of many
// clusters waits for each, and should not wait out --timeout for one that is switched off.
const firstAnswerTimeout = 15 * time.Second

// cluster is one that a command works on.
type cluster struct {
	// options is the cluster's own copy. Its installation adds to it, and what comes before the run shortens its timeout.
	options
	// name is the kubeconfig context, and empty in a pod.
	name string
	// id is equal for two contexts of one cluster. It is read only among many, and may be forbidden.
	id string
	// installedName is what its installation calls it, if anything.
	installedName string
	// about is the namespace of the object that the command was asked about, if any.
	about string
	// hasInstallation is set once one has been read.
	hasInstallation bool

	rest *rest.Config
	// podNamespace is that of our own pod, and empty outside a cluster.
	podNamespace string
	// defaultNamespace is the one that kubectl would take with no --namespace.
	defaultNamespace string
	routes           []runner.Route

	began time.Time
	log   zerolog.Logger
	// showWaiting is told what the run is waiting for.
	showWaiting func([]checks.Finding)
}

// openCluster returns the one cluster of a command, with the settings of the installation that --installed names.
func openCluster(ctx context.Context, o options, console *console) (*cluster, error) {
	c, err := connectToCluster(o, console)
	if err != nil {
		return nil, err
	}
	return c, installationError(c.readInstallation(ctx))
}

// connectToCluster is openCluster without the installation. It sends no request.
func connectToCluster(o options, console *console) (*cluster, error) {
	if o.manyClusters {
		return nil, fmt.Errorf("%s works on one cluster: name it with one --context", o.command)
	}
	c := &cluster{options: o, began: time.Now(), log: console.log, showWaiting: console.waitingDisplay()}
	if len(o.contexts) == 1 {
		c.name = o.contexts[0]
	}
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.name}
	err := c.connect(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(loadingRules(o), overrides))
	if clientcmd.IsEmptyConfig(errors.Unwrap(err)) {
		return nil, errors.New("no cluster to talk to: " +
			"there is no kubeconfig, and no ServiceAccount token of a pod; see --kubeconfig")
	}
	return c, err
}

// loadingRules finds the kubeconfig as kubectl does.
func loadingRules(o options) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	// Migration would move files about in the user's home.
	rules.MigrationRules = nil
	return rules
}

// connect works out the way to the cluster. It sends no request.
func (c *cluster) connect(loader clientcmd.ClientConfig) error {
	restConfig, err := loader.ClientConfig()
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	kubeconfig, err := loader.RawConfig()
	if err != nil {
		return fmt.Errorf("kubeconfig: %w", err)
	}
	c.name = cmp.Or(c.name, kubeconfig.CurrentContext)

	inPod := len(kubeconfig.Clusters) == 0
	if c.defaultNamespace, _, err = loader.Namespace(); err != nil {
		return fmt.Errorf("find the default namespace: %w", err)
	}
	if inPod {
		c.podNamespace = c.defaultNamespace
	}
	switch {
	case c.dial != dialAuto:
		c.routes = []runner.Route{runner.Route(c.dial)}
	case inPod:
		c.routes = []runner.Route{runner.ByAddress, runner.ByPortForward}
	default:
		// From outside, a pod's address may be unroutable, or another host's.
		c.routes = []runner.Route{runner.ByPortForward, runner.ByAddress}
	}

	restConfig.UserAgent = userAgent()
	if c.impersonate != "" {
		restConfig.Impersonate = rest.ImpersonationConfig{UserName: c.impersonate}
	}
	// Concurrency is bounded, and the API server has its own fairness.
	restConfig.QPS = -1
	if c.qps > 0 {
		restConfig.QPS = float32(c.qps)
		restConfig.Burst = int(math.Ceil(min(c.qps, math.MaxInt16)))
	}
	if c.manyClusters && restConfig.ExecProvider != nil {
		// Several prompts at once would take one another's answers.
		plugin := restConfig.ExecProvider.DeepCopy()
		plugin.StdinUnavailable = true
		plugin.StdinUnavailableMessage = "many clusters are at work; log in to this context first"
		restConfig.ExecProvider = plugin
	}
	c.rest = restConfig
	return nil
}

// client is for requests outside a run.
func (c *cluster) client(requestTimeout time.Duration) (*kube.Client, error) {
	return kube.New(c.rest, kube.Options{Timeout: requestTimeout, Routes: c.routes})
}

// spend counts the time since a moment against the timeout, in whole seconds, since messages quote
// what is left. It never leaves 0, which the runner would take for its default.
func (c *cluster) spend(since time.Time) {
	c.timeout = max(c.timeout-time.Since(since).Truncate(time.Second), time.Nanosecond)
}

// readInstallation takes what the flags leave open from the installation that --installed names, or that
// the command finds by itself.
func (c *cluster) readInstallation(ctx context.Context) error {
	isNamed := c.installed != installation.Ref{}
	if !isNamed && (!c.findsInstallation || c.configured || c.stateNamespace != "" && !c.usesConfig) {
		return nil
	}
	client, err := c.client(min(firstAnswerTimeout, c.timeout))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	defer c.spend(time.Now())
	var found installation.Installation
	if isNamed {
		found, err = installation.Find(ctx, client, c.installed)
	} else {
		found, err = installation.Discover(ctx, client, installation.Search{
			Near: cmp.Or(c.stateNamespace, c.podNamespace, runner.DefaultStateNamespace), StateNamespace: c.stateNamespace,
			Covers: cmp.Or(c.about, strings.Join(c.namespaces, ",")), NeedsConfig: c.usesConfig,
		})
	}
	if err != nil || found.Object.Name == "" {
		return err
	}
	c.hasInstallation = true
	c.log.Debug().Stringer("from", found.Object).Msg("using the installed settings")

	c.installedName = found.ClusterName()
	if c.stateNamespace == "" {
		c.stateNamespace, err = found.StateNamespace()
	}
	if err != nil || !c.usesConfig {
		return err
	}
	settings, err := found.Settings()
	if err != nil {
		return err
	}
	if len(c.namespaces) == 0 {
		c.namespaces = settings.Namespaces
	}
	if len(c.only) == 0 {
		c.only = settings.Only
	}
	c.configured = c.configured || settings.Configured
	c.config, err = settings.Config.Expand(c.presets...)
	return err
}

// installationError gives an error of readInstallation its exit code: unknown if a request failed, else that of usage.
func installationError(err error) error {
	switch {
	case errors.As(err, new(*installation.Error)):
		return flagError("installed", err)
	case errors.As(err, new(*checks.RequestError)):
		hint := installation.Unusable(checks.Finding{}, err).Hint
		if hint != "" {
			err = fmt.Errorf("%w; %s", err, hint)
		}
		return exitUnknown(flagError("installed", err))
	}
	return err
}

// ledgerNamespace is the state namespace, with its defaults applied.
func (c *cluster) ledgerNamespace() string {
	return cmp.Or(c.stateNamespace, c.podNamespace, runner.DefaultStateNamespace)
}

// runnerSetup is what differs between the runners of the commands.
type runnerSetup struct {
	config.Invocation
	events bool
}

// newRunner sends no request.
func (c *cluster) newRunner(setup runnerSetup) (*runner.Runner, error) {
	setup.StateNamespace = c.ledgerNamespace()
	setup.OwnNamespace = cmp.Or(c.installed.Namespace, c.podNamespace)
	o := c.runnerOptions(setup.Invocation)
	o.Events = setup.events
	o.Routes = c.routes
	o.Log = c.log
	o.Progress = c.showWaiting
	// A pod's roles, and a config that lists its namespaces, keep the run from looking elsewhere.
	searchAllNamespaces := c.podNamespace == "" && len(o.Scope.Namespaces) == 0
	o.FindLimits = installation.Limits(o.StateNamespace, searchAllNamespaces)
	return runner.New(c.rest, o)
}

// stamp adds what only the program knows to a report that has just been made.
func stamp(report runner.Report, clusterName string, began time.Time) runner.Report {
	report.Version = Version()
	report.StartedAt = began.UTC().Truncate(time.Millisecond)
	report.FinishedAt = time.Now().UTC().Truncate(time.Millisecond)
	for i := range report.Findings {
		report.Findings[i].Cluster = cmp.Or(report.Findings[i].Cluster, clusterName)
	}
	return report
}
