package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// ledgerState is a run's hold on the ledger.
type ledgerState struct {
	session *restart.Session
	// openedAt is when the session began, and loading is set until it has read the ledger.
	openedAt time.Time
	loading  bool
	// loadedAfter is the serial of the last observation that began before it had.
	loadedAfter int
	// failure is the latest, until a step succeeds.
	failure *ledgerFailure
	// summary is set once the ledger has been read. It is new if it was at first.
	summary *ledger.Summary
}

type ledgerFailure struct {
	err error
	// session is the one that failed, and count the failures in a row.
	session *restart.Session
	count   int
	// hadWork is set if attempts were to be stored, or records to be forgotten.
	hadWork  bool
	unstored sets.Set[gate.SourceKey]
}

// openLedger reads the ledger, if any check can restart pods. Those checks then
// look at everything, since what they found before may rest on records that were lost.
func (e *engine) openLedger(ctx context.Context) {
	// Half of the time is left for the repairs that need no ledger.
	session := e.coordinator.NewSession(ctx, e.Timeout/2)
	e.session, e.openedAt = session, e.Clock.Now()
	for _, c := range e.checks {
		if c.restarts {
			e.loading, c.passWanted, c.passDoneWithLedger = true, true, false
		}
	}
	if !e.loading {
		return
	}
	e.start(func() {
		summary, err := session.Open()
		ctxErr := ctx.Err()
		e.results <- func() {
			e.loading, e.loadedAfter, e.stepWanted = false, e.tracker.Serial(), true
			if err == nil {
				e.noteSummary(summary)
			} else if !errors.Is(ctxErr, context.Canceled) {
				e.ledgerFailed(err, false)
			}
		}
	})
}

func (e *engine) ledgerOpen() bool {
	return e.summary != nil && !e.loading && (e.failure == nil || e.failure.session != e.session)
}

func (e *engine) noteSummary(summary ledger.Summary) {
	if e.summary == nil {
		e.summary = &summary
	}
	e.summary.Halts = summary.Halts
}

func (e *engine) noteLedger(outcome restart.Outcome) {
	switch {
	case outcome.Err != nil:
		e.ledgerFailed(outcome.Err, outcome.HadAttempts)
	case outcome.Decisions != nil:
		e.failure = nil
		e.noteSummary(outcome.Ledger)
	}
}

func (e *engine) ledgerFailed(err error, hadAttempts bool) {
	failure := &ledgerFailure{err: err, session: e.session, count: 1, unstored: e.session.Unstored()}
	failure.hadWork = hadAttempts || len(failure.unstored) > 0 || len(e.awaitedRollouts()) > 0 && e.stored
	if e.failure != nil {
		failure.count, failure.hadWork = e.failure.count+1, failure.hadWork || e.failure.hadWork
	}
	if e.failure, e.stored = failure, false; e.needsLedger() {
		e.Log.Warn().Err(err).Msg("ledger")
	}
}

// needsLedger reports whether the ledger's failure has kept a repairing run from anything.
func (e *engine) needsLedger() bool {
	return e.failure != nil && e.Mode == Repair && (e.failure.hadWork || e.tracker.NeedsLedger(e.failure.unstored))
}

// retriesLedger reports whether the session has failed for a cause that may pass.
func (e *engine) retriesLedger() bool {
	f := e.failure
	if f == nil || f.session != e.session {
		return false
	}
	// A shard that is not found may have been deleted under us. Twice means the namespace.
	lasting := kube.Refused(f.err) || apierrors.IsNotFound(f.err) && f.count > 1 || isUnusable(f.err) || errors.Is(f.err, checks.ErrCredentials)
	return !lasting && f.count < repair.MaxFailures && e.needsLedger()
}

// isUnusable reports whether the ledger was read, and needs a person.
func isUnusable(err error) bool {
	return errors.Is(err, ledger.ErrDamaged) || errors.Is(err, ledger.ErrNewer)
}

// withStorableRecords puts a finding in the place of each record that the ledger would refuse,
// so that one check's mistake does not keep the others' records and all restarts from being stored.
func withStorableRecords(result checks.Result) checks.Result {
	result.Remember = slices.DeleteFunc(slices.Clone(result.Remember), func(record checks.SourceRecord) bool {
		err := ledger.CheckSource(record)
		if err != nil {
			finding := checks.Finding{Object: record.Source, Part: "record"}.With(checks.Unknown, ReasonInternalError, err.Error())
			result.Findings = append(slices.Clip(result.Findings), finding.WithHint("report this to the author of the check"))
		}
		return err != nil
	})
	return result
}
