package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// Name stands for the check in findings about the run itself.
const Name = "runner"

// The reasons why a run did not finish.
const (
	ReasonInterrupted   checks.Reason = "Interrupted"
	ReasonInternalError checks.Reason = "InternalError"
)

// ReasonLimitsUnread says that a run could not keep to the limits of an installation.
const ReasonLimitsUnread checks.Reason = "LimitsUnread"

// Result is what a run found.
type Result struct {
	Findings []checks.Finding
	// Ledger is nil unless the run read it.
	Ledger *ledger.Summary
}

// AboutTheRun returns a finding about the run itself, with no verdict yet.
func AboutTheRun() checks.Finding {
	return checks.Finding{Check: Name, Object: checks.Object{Kind: "Run", Name: checks.FieldManager}}
}

// Interrupted returns the finding for a run that was told to stop, if it was.
func Interrupted(ctx context.Context) (finding checks.Finding, was bool) {
	message := fmt.Sprintf("the run was stopped before it had finished: %v", context.Cause(ctx))
	return AboutTheRun().With(checks.Unknown, ReasonInterrupted, message).
		WithHint("run it again: it goes on from where this one ended"), errors.Is(ctx.Err(), context.Canceled)
}

// Result returns what the run has found so far.
func (e *Engine) Result() Result {
	status := e.restartStatus()
	return e.resultOf(e.store.Report(e.runFacts(status)), status)
}

func (e *Engine) restartStatus() restart.Status {
	if e.restarts == nil {
		return restart.Status{}
	}
	return e.restarts.Status()
}

func (e *Engine) runFacts(status restart.Status) findings.Run {
	run := findings.Run{OutagesAreDrift: e.Mode == Await}
	if e.Mode == Repair {
		run.LedgerErr, run.Unstored = status.Err, status.Unstored
	}
	return run
}

// resultOf adds the findings about the run itself, such as an unusable ledger or an interruption, so
// that a result cannot look complete if the run was not.
func (e *Engine) resultOf(all []checks.Finding, status restart.Status) Result {
	if status.Serious {
		object := checks.Object{Kind: checks.Secret, Namespace: e.StateNamespace, Name: ledger.Name}
		all = append(all, checks.Finding{Check: Name, Object: object}.Unobserved(status.Err))
	}
	// Under a selector, that no namespace is searched has a finding of its own.
	if err := cmp.Or(e.scope.whyForbidden(), status.NamespacesForbidden); err != nil && e.Scope.Selector == "" {
		all = append(all, unheededNamespaces(err))
	}
	if err := status.LimitsUnheeded; err != nil {
		finding := checks.Finding{Check: Name, Object: checks.NamespaceObject(e.StateNamespace), Part: "limits"}
		cure := finding.Unobserved(err).Hint
		all = append(all, finding.With(checks.Skipped, ReasonLimitsUnread, err.Error()).WithHint(cure))
	}
	// Only the gate knows of halts.
	gateUnheard := e.restarts != nil && !status.Decided && status.Err == nil && e.ctx.Err() != nil
	interrupted, wasInterrupted := Interrupted(e.parent)
	switch stack := e.queue.firstPanic(); {
	case stack != "":
		e.Log.Error().Str("stack", stack).Msg("internal error")
		cause, _, _ := strings.Cut(stack, "\n")
		message := "the run ended in an internal error: " + cause
		all = append(all, AboutTheRun().With(checks.Unknown, ReasonInternalError, message).
			WithHint("run it again, and report this with the stack that is in the log"))
	case wasInterrupted:
		all = append(all, interrupted)
	case !e.allHavePassed() || gateUnheard:
		message := fmt.Sprintf("%s was not enough to look at everything once", e.Timeout)
		all = append(all, AboutTheRun().With(checks.Unknown, checks.ReasonTimeout, message).
			WithHint("raise --timeout, or narrow the run"))
	}
	return Result{Findings: all, Ledger: status.Ledger}
}

// unheededNamespaces returns the finding that annotations on Namespaces are ignored, because the
// roles, such as those of an earlier release, do not allow reading them.
func unheededNamespaces(err error) checks.Finding {
	finding := checks.Finding{Check: Name, Object: checks.NamespaceObject("")}
	finding = finding.With(checks.Skipped, checks.ReasonForbidden,
		"driftmend may not read Namespaces, so annotations on them are not heeded; those on workloads are")
	finding.Evidence = err.Error()
	return finding.WithHint("apply the roles that driftmend rbac prints, or upgrade the chart")
}
