package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/notify"
)

// watchSettle is how long a verdict of --watch must hold to be told. Its reports come
// while repairs are under way, and show faults that a run would have mended before its end.
const watchSettle = 5 * time.Second

// notifications is the part of the settings that tells of reports.
type notifications struct {
	// rest and stateNamespace are those of the runner.
	rest           *rest.Config
	stateNamespace string
	// tell is set by startNotifying. In a resident process it returns at once.
	tell func(runner.Report)
}

func notifyFlags() []cli.Flag {
	return []cli.Flag{
		boolFlag("no-notify", "send none of the notifications that the config asks for"),
		derivedFlag("cluster-name", "call the cluster `NAME` in notifications", "the kubeconfig context, else the API server's address"),
	}
}

func (s *settings) notifies() bool { return !s.Bool("no-notify") && !s.Bool("dry-run") }

// checkURLs finds a bad one before any cluster is asked. Those of an installed config are known only later.
func (s *settings) checkURLs() error {
	if !s.notifies() {
		return nil
	}
	_, _, err := notify.Resolve(s.config.Notify, os.Getenv)
	return err
}

// startNotifying comes after newRunner, and sends no request. The caller must call stop.
func (s *settings) startNotifying() (stop func(), err error) {
	s.notifications.tell, stop = func(runner.Report) {}, func() {}
	if !s.notifies() {
		return stop, nil
	}
	endpoints, unset, err := notify.Resolve(s.config.Notify, os.Getenv)
	for _, name := range unset {
		s.log.Warn().Msgf("notify: %s is not set, so nothing is sent there; --no-notify silences this", name)
	}
	if err != nil || len(endpoints) == 0 {
		return stop, err
	}
	client, err := kube.New(s.notifications.rest, kube.Options{Timeout: runner.DefaultTimeout})
	if err != nil {
		return stop, err
	}
	notifier := notify.New(client, notify.Options{
		Endpoints: endpoints, Cluster: cmp.Or(s.clusterName(), s.cluster, s.notifications.rest.Host),
		StateNamespace: s.notifications.stateNamespace, Narrowing: s.narrowing(), Log: s.log,
	})
	if s.schedule == nil {
		s.notifications.tell = func(report runner.Report) { notifier.Send(s.Context.Context, aboutTheCluster(report.Findings)) }
		return stop, nil
	}
	var settle time.Duration
	if s.watches() {
		settle = watchSettle
	}
	s.notifications.tell = func(report runner.Report) { notifier.Offer(report.Findings) }
	return notifier.Start(s.Context.Context, settle), nil
}

// aboutTheCluster leaves out the findings about the command line, such as a typo after --workload, which should page nobody.
func aboutTheCluster(findings []checks.Finding) []checks.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool {
		return f.Check == engine.Name && (f.Reason == checks.ReasonNotFound || f.Reason == runner.ReasonNotTracked)
	})
}

// tellOfFailure sends the notifications for one of many clusters on which fix could not begin. A run
// on that cluster alone would have sent them for its report.
func (s *settings) tellOfFailure() {
	wanted := slices.ContainsFunc(s.config.Notify, func(d notify.Destination) bool { return slices.Contains(d.Statuses, notify.Unknown) })
	if s.Command.Name != "fix" || !wanted || s.member.connection.rest == nil {
		return
	}
	s.notifications.rest, s.notifications.stateNamespace = s.member.connection.rest, cmp.Or(s.stateNamespace(), runner.DefaultStateNamespace)
	stop, err := s.startNotifying()
	if err != nil {
		s.log.Warn().Err(err).Msg("no notification was sent")
		return
	}
	defer stop()
	s.notifications.tell(s.member.report)
}

// warnIfNotifying warns that check sends no notifications. Someone who has given it a URL would
// otherwise take its silence for health.
func (s *settings) warnIfNotifying() {
	if slices.ContainsFunc(s.config.Notify, func(d notify.Destination) bool { return os.Getenv(d.URLEnv) != "" }) {
		s.log.Warn().Msg("notify: check sends nothing, since it could not record what it has told; fix does")
	}
}

// narrowing is equal for runs that leave out the same part of the config, and empty for those that leave out none.
func (s *settings) narrowing() string {
	var flags []string
	if names := s.checkNames(); len(names) < len(s.config.Checks(config.Invocation{})) {
		flags = append(flags, fmt.Sprint("only=", names))
	}
	if namespaces := s.options(config.Invocation{}).Scope.Only; len(namespaces) > 0 {
		flags = append(flags, fmt.Sprint("namespace=", slices.Compact(slices.Sorted(slices.Values(namespaces)))))
	}
	if s.String("workload") != "" {
		flags = append(flags, "workload="+s.String("workload"))
	}
	return strings.Join(flags, " ")
}

// notifyAccess returns the permissions that the config's notifications take.
func (s *settings) notifyAccess(stateNamespace string) []checks.Access {
	if len(s.config.Notify) == 0 || s.Bool("no-notify") {
		return nil
	}
	return notify.Needs(stateNamespace).Access
}
