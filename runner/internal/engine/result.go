package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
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
	// Complete is set if every check looked at everything.
	Complete bool
}

// AboutTheRun returns a finding about the run itself, with no verdict yet.
func AboutTheRun() checks.Finding {
	return checks.Finding{Check: Name, Object: checks.Object{Kind: "Run", Name: checks.FieldManager}}
}

// Interrupted returns the finding for a run that was told to stop, if it was.
func Interrupted(ctx context.Context) (finding checks.Finding, was bool) {
	return AboutTheRun().With(checks.Unknown, ReasonInterrupted, fmt.Sprintf("the run was stopped before it had finished: %v", context.Cause(ctx))).
		WithHint("run it again: it goes on from where this one ended"), errors.Is(ctx.Err(), context.Canceled)
}

func (e *engine) findings() []checks.Finding { return e.tracker.Findings(e.reportContext()) }

func (e *engine) reportContext() repair.Context {
	run := repair.Context{Decisions: e.decisions, Ended: e.ended, OutagesAreDrift: e.Mode == Gate}
	if e.needsLedger() {
		run.LedgerErr, run.Unstored = e.failure.err, e.failure.unstored.Union(e.failure.session.Unstored())
	}
	return run
}

// resultOf adds the findings about the run itself, such as an unusable ledger or an interruption, so
// that a result cannot look complete if the run was not.
func (e *engine) resultOf(parent context.Context, findings []checks.Finding) Result {
	result := Result{Findings: findings, Ledger: e.summary, Complete: !e.anyCheck(func(c *checkState) bool { return !c.passDone })}
	add := func(finding checks.Finding) { result.Findings = append(result.Findings, finding) }
	if e.needsLedger() || e.failure != nil && isUnusable(e.failure.err) {
		add(checks.Finding{Check: Name, Object: checks.Object{Kind: checks.Secret, Namespace: e.StateNamespace, Name: ledger.Name}}.Unobserved(e.failure.err))
	}
	// Under a selector, that no namespace is searched has a finding of its own.
	if e.namespacesForbidden != nil && e.Scope.Selector == "" {
		add(unheededNamespaces(e.namespacesForbidden))
	}
	if e.limitsUnheeded != nil {
		finding := checks.Finding{Check: Name, Object: checks.NamespaceObject(e.StateNamespace), Part: "limits"}
		add(finding.With(checks.Skipped, ReasonLimitsUnread, e.limitsUnheeded.Error()).WithHint(finding.Unobserved(e.limitsUnheeded).Hint))
	}
	interrupted, was := Interrupted(parent)
	switch {
	case len(e.panics) > 0:
		e.Log.Error().Str("stack", e.panics[0]).Msg("internal error")
		cause, _, _ := strings.Cut(e.panics[0], "\n")
		add(AboutTheRun().With(checks.Unknown, ReasonInternalError, "the run ended in an internal error: "+cause).
			WithHint("run it again, and report this with the stack that is in the log"))
	case was:
		add(interrupted)
	case !result.Complete:
		add(AboutTheRun().With(checks.Unknown, checks.ReasonTimeout, fmt.Sprintf("%s was not enough to look at everything once", e.Timeout)).
			WithHint("raise --timeout, or narrow the run"))
	}
	return result
}

// describePanic takes the result of recover. It returns "" if there was no panic.
func describePanic(cause any) string {
	if cause == nil {
		return ""
	}
	return fmt.Sprintf("%v\n%s", cause, debug.Stack())
}
