package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/notify"
)

// checkURLs finds a bad one before any cluster is asked. Those of an installed config are known only later.
func checkURLs(o options, f fixOptions) error {
	if !f.notify {
		return nil
	}
	_, _, err := notify.Resolve(o.config.Notify, os.Getenv)
	return err
}

// newNotifier sends no request.
func newNotifier(c *cluster, f fixOptions) (notify.Notifier, error) {
	if !f.notify {
		return notify.Notifier{}, nil
	}
	endpoints, unset, err := notify.Resolve(c.config.Notify, os.Getenv)
	for _, name := range unset {
		c.log.Warn().Msgf("notify: %s is not set, so nothing is sent there; --no-notify silences this", name)
	}
	if err != nil || len(endpoints) == 0 {
		return notify.Notifier{}, err
	}
	client, err := c.client(runner.DefaultTimeout)
	if err != nil {
		return notify.Notifier{}, err
	}
	return notify.New(client, notify.Options{
		Endpoints:      endpoints,
		Cluster:        cmp.Or(f.clusterName, c.installedName, c.name, c.rest.Host),
		StateNamespace: c.ledgerNamespace(),
		Narrowing:      narrowing(c.options, f.run),
		Log:            c.log,
	}), nil
}

// narrowing is equal for runs that leave out the same part of the config, and empty for those that leave out none.
func narrowing(o options, run runner.FixOptions) string {
	var flags []string
	names := o.checkNames()
	if len(names) < len(o.config.Checks(config.Invocation{})) {
		flags = append(flags, fmt.Sprint("only=", names))
	}
	if len(o.namespaces) > 0 {
		flags = append(flags, fmt.Sprint("namespace=", slices.Compact(slices.Sorted(slices.Values(o.namespaces)))))
	}
	if run.Workload.Name != "" {
		flags = append(flags, "workload="+conf.WorkloadRef(run.Workload).String())
	}
	if run.Source.Name != "" {
		flags = append(flags, "source="+run.Source.String())
	}
	return strings.Join(flags, " ")
}

// withoutTypos leaves out the findings about a mistyped --workload or --source, which should page nobody.
func withoutTypos(findings []checks.Finding) []checks.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool {
		return f.Check == engine.Name && (f.Reason == checks.ReasonNotFound || f.Reason == runner.ReasonNotTracked)
	})
}

// notifyOfFailure is for one of many clusters on which fix could not run. Its report has only an unknown finding.
func notifyOfFailure(ctx context.Context, c *cluster, f fixOptions, report runner.Report) {
	wantsUnknown := func(d notify.Destination) bool { return slices.Contains(d.Statuses, notify.Unknown) }
	if c.rest == nil || !slices.ContainsFunc(c.config.Notify, wantsUnknown) {
		return
	}
	notifier, err := newNotifier(c, f)
	if err != nil {
		c.log.Warn().Err(err).Msg("no notification was sent")
		return
	}
	notifier.Send(ctx, report.Findings)
}
