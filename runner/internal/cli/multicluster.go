package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/installation"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/output"
)

// maxClustersAtOnce bounds the memory, since each run holds what it has read.
const maxClustersAtOnce = 32

// clusterTask is what a command does on each of many clusters.
type clusterTask struct {
	// run gets a cluster that has answered, with the settings of its installation.
	run func(*cluster) (multicluster.Result, error)
	// failed returns the exit code for a cluster on which the command could not run. The report says why.
	failed func(*cluster, runner.Report) int
	// retryConnection keeps asking a cluster that does not answer, until the timeout.
	retryConnection bool
}

// reportOnEachCluster runs a task on every cluster, and ends the command with the merged report.
func reportOnEachCluster(ctx context.Context, o options, console *console, task clusterTask) error {
	began := time.Now()
	results, err := runOnEachCluster(ctx, o, console, task)
	if err != nil {
		return err
	}
	report, code := multicluster.MergeReports(results)
	return console.finish(stamp(report, "", began), code)
}

// runOnEachCluster runs a task once for each context, side by side. It fails only before the first request:
// whatever goes wrong later becomes that cluster's report, so that the others are still reported.
func runOnEachCluster(
	ctx context.Context, o options, console *console, task clusterTask,
) ([]multicluster.Result, error) {
	kubeconfig, err := loadingRules(o).Load()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	names, err := chooseContexts(kubeconfig, o.contexts)
	if err != nil {
		return nil, err
	}

	progress := newClusterProgress(console, names)
	defer console.clearProgress()
	results := make([]multicluster.Result, len(names))
	var group errgroup.Group
	group.SetLimit(maxClustersAtOnce)
	for i, name := range names {
		group.Go(func() error {
			c := &cluster{options: o, name: name, began: time.Now()}
			c.log = console.log.With().Str("cluster", name).Logger()
			c.showWaiting = progress.waitingDisplay(c)
			loader := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, name, &clientcmd.ConfigOverrides{}, loadingRules(o))

			result, err := runOnCluster(ctx, c, loader, task, progress)
			if err != nil {
				result.Report = failureReport(ctx, c, err)
				result.ExitCode = task.failed(c, result.Report)
			}
			result.Name, result.ID = name, c.id
			result.Report.Findings = onlyWhatIsPrinted(result.Report.Findings, o.format)
			results[i] = result
			progress.end(c, result.ExitCode)
			return nil
		})
	}
	return results, group.Wait()
}

// chooseContexts returns those that were named, in their order, or else all, sorted.
func chooseContexts(kubeconfig *clientcmdapi.Config, named []string) ([]string, error) {
	known := slices.Sorted(maps.Keys(kubeconfig.Contexts))
	if len(known) == 0 {
		return nil, errors.New("kubeconfig: it has no contexts, or there is none; see --kubeconfig")
	}
	if len(named) == 0 {
		return known, nil
	}
	var errs []error
	for _, name := range named {
		if !slices.Contains(known, name) {
			errs = append(errs, fmt.Errorf("kubeconfig: there is no context %q%s", name, config.Suggest(name, known)))
		}
	}
	return named, errors.Join(errs...)
}

var errPanic = errors.New("the run ended in an internal error")

func runOnCluster(
	ctx context.Context, c *cluster, loader clientcmd.ClientConfig, task clusterTask, progress *clusterProgress,
) (result multicluster.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.log.Error().Str("stack", string(debug.Stack())).Msg("internal error")
			err = fmt.Errorf("%w: %v", errPanic, cause)
		}
	}()
	progress.show(c, "connecting")
	if err := c.connect(loader); err != nil {
		return result, err
	}
	if err := identify(ctx, c, task.retryConnection); err != nil {
		return result, err
	}
	progress.show(c, "reading the installation")
	if err := c.readInstallation(ctx); err != nil {
		return result, err
	}
	progress.show(c, "observing")
	return task.run(c)
}

// identify reads the cluster's ID, which also shows that its API server answers.
func identify(ctx context.Context, c *cluster, retry bool) error {
	client, err := c.client(firstAnswerTimeout)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	defer c.spend(time.Now())

	c.id, err = client.Identify(ctx, firstAnswerTimeout)
	for retry && err != nil && !apierrors.IsUnauthorized(err) && !errors.Is(err, checks.ErrCredentials) {
		c.showWaiting(failureReport(ctx, c, err).Findings)
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
		id, again := client.Identify(ctx, firstAnswerTimeout)
		// A try that the timeout cuts short knows less than the one before it.
		if again == nil || ctx.Err() == nil {
			c.id, err = id, again
		}
	}
	return err
}

// failureReport has one finding, for an error that kept the command from running on a cluster.
func failureReport(ctx context.Context, c *cluster, err error) runner.Report {
	finding := checks.Finding{Check: engine.Name, Object: checks.Object{Kind: multicluster.ClusterKind, Name: c.name}}
	finding = installation.Unusable(finding, err)
	interrupted, wasInterrupted := engine.Interrupted(ctx)
	switch {
	case errors.Is(err, errPanic):
		finding = finding.With(checks.Unknown, runner.ReasonInternalError, err.Error()).
			WithHint("run it again, and report this with the stack that is in the log")
	case wasInterrupted:
		interrupted.Object = finding.Object
		finding = interrupted
	case c.rest == nil:
		finding = finding.WithHint("mend this context in the kubeconfig, or delete it")
	case finding.Reason == checks.ReasonTimeout:
		finding.Evidence = finding.Message
		finding.Message = "the API server at " + c.rest.Host + " did not answer in time"
		finding = finding.WithHint("check the network and the API server's health")
	}
	report := runner.Report{Summary: map[checks.Status]int{finding.Status: 1}, Findings: []checks.Finding{finding}}
	return stamp(report, c.name, c.began)
}

// onlyWhatIsPrinted saves memory, since a cluster's findings are kept until the slowest cluster is done.
func onlyWhatIsPrinted(findings []checks.Finding, format string) (kept []checks.Finding) {
	for _, finding := range findings {
		if format != formatTable || output.Listed(finding) {
			finding.Repairs, finding.Inputs, finding.Behind, finding.DependsOn = nil, nil, nil, nil
			kept = append(kept, finding)
		}
	}
	return kept
}
