package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// History is what the ledger holds of recent restarts.
type History struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Ledger     LedgerInfo `json:"ledger"`
	// Sources is the number of Secrets and ConfigMaps that are tracked.
	Sources int `json:"sources"`
	// Halts are the failed restarts that hold back others.
	Halts []Restart `json:"halts"`
	// Stops says what is held back, the widest first. It has those too that failures in other namespaces cause.
	Stops []Stop `json:"stops"`
	// Restarts come newest first.
	Restarts []Restart `json:"restarts"`
}

// Stop says which restarts are held back, why, and what would let them go on.
type Stop = gate.Stop

// Restart is one rollout or eviction.
type Restart struct {
	At       time.Time     `json:"at"`
	Workload checks.Object `json:"workload"`
	// Pod is set for an eviction.
	Pod string `json:"pod,omitempty"`
	// State is intended, rolling, done, halting, reverted or closed, as the last
	// repairing run saw it.
	State   string          `json:"state"`
	Sources []checks.Object `json:"sources"`
	// Checks asked for it.
	Checks []string `json:"checks"`
	// Message says why it was made, and Failure why it failed, if it ever did.
	Message  string    `json:"message"`
	Failure  string    `json:"failure,omitempty"`
	FailedAt time.Time `json:"failedAt,omitzero"`
	// Standstill is set while it does not move. It says why, and Cure what would free it.
	Standstill string `json:"standstill,omitempty"`
	Cure       string `json:"cure,omitempty"`
	// NextHeldUntil is set while the hourly cap holds back the workload's next restart.
	NextHeldUntil time.Time `json:"nextHeldUntil,omitzero"`
}

func newRestart(workload checks.Object, attempt ledger.Attempt) Restart {
	restart := Restart{At: attempt.At, Workload: workload, State: string(attempt.State), Message: attempt.Summary}
	if attempt.Eviction != nil {
		restart.Pod = attempt.Eviction.Pod
	}
	if attempt.Failure != nil {
		restart.Failure, restart.FailedAt = attempt.Failure.Message, attempt.Failure.At
	}
	if still := attempt.Standstill; still != nil && attempt.State.Open() {
		restart.Standstill = cmp.Or(still.Obstacle, "its new pods have started, and it waits for them")
		restart.Cure = still.Cure
	}
	for _, cause := range attempt.Causes {
		if !slices.Contains(restart.Checks, cause.Check) {
			restart.Checks = append(restart.Checks, cause.Check)
		}
		if !slices.Contains(restart.Sources, cause.Source) {
			restart.Sources = append(restart.Sources, cause.Source)
		}
	}
	return restart
}

func newestFirst(a, b Restart) int {
	if order := b.At.Compare(a.At); order != 0 {
		return order
	}
	return a.Workload.Compare(b.Workload)
}

func (r *Runner) describeLedger(summary ledger.Summary) LedgerInfo {
	return LedgerInfo{Namespace: r.options.StateNamespace, Name: ledger.Name, New: summary.New, Halts: len(summary.Halts)}
}

func haltsIn(summary ledger.Summary) (halts []Restart) {
	for _, halt := range summary.Halts {
		halts = append(halts, newRestart(halt.Workload, halt.Attempt))
	}
	slices.SortFunc(halts, newestFirst)
	return halts
}

// History reads the ledger, for the namespaces in scope.
func (r *Runner) History(ctx context.Context) (History, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	book, err := ledger.Load(ctx, r.client, r.options.StateNamespace)
	if err != nil {
		return History{}, err
	}
	result := History{
		APIVersion: APIVersion, Kind: "History", Sources: len(book.Sources),
		Halts: []Restart{}, Restarts: []Restart{}, Stops: []Stop{},
		Ledger: r.describeLedger(book.Summary()),
	}
	for _, stop := range gate.Stops(book.Histories) {
		if stop.Namespace == "" || r.options.Scope.Allows(stop.Namespace) {
			result.Stops = append(result.Stops, stop)
		}
	}
	for workload, history := range book.Histories {
		if !r.options.Scope.Allows(workload.Namespace) {
			continue
		}
		restarts := restartsIn(history)
		if until := history.Last().CappedUntil; until.After(time.Now()) {
			restarts[0].NextHeldUntil = until
		}
		result.Restarts = append(result.Restarts, restarts...)
		if _, halts := history.Halt(); halts {
			result.Halts = append(result.Halts, restarts[0])
		}
	}
	slices.SortFunc(result.Halts, newestFirst)
	slices.SortStableFunc(result.Restarts, newestFirst)
	return result, nil
}

// Resume lifts the halts in scope that selected accepts, and returns them. Blocked
// rollouts among them no longer count toward the breaker. It also lets a workload whose label was reverted
// be rolled once more.
func (r *Runner) Resume(ctx context.Context, selected func(Restart) bool) (lifted []Restart, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	for range repair.MaxFailures {
		lifted, err = r.resume(ctx, selected)
		if !kube.Outdated(err) {
			break
		}
	}
	return lifted, err
}

func (r *Runner) resume(ctx context.Context, selected func(Restart) bool) ([]Restart, error) {
	book, err := ledger.Load(ctx, r.client, r.options.StateNamespace)
	if err != nil {
		return nil, err
	}
	change := ledger.Change{Histories: map[checks.Object]ledger.History{}}
	lifted := []Restart{}
	for workload, history := range book.Histories {
		resumed, attempts := gate.Resumed(history, func(attempt ledger.Attempt) bool {
			return r.options.Scope.Allows(workload.Namespace) && selected(newRestart(workload, attempt))
		})
		if len(attempts) > 0 {
			lifted = append(lifted, newRestart(workload, attempts[len(attempts)-1]))
			change.Histories[workload] = resumed
		}
	}
	slices.SortFunc(lifted, newestFirst)
	return lifted, book.Commit(ctx, change, time.Now())
}

// restartsIn returns a history's attempts, newest first.
func restartsIn(history ledger.History) (restarts []Restart) {
	for i, attempt := range slices.Backward(history.Attempts) {
		superseded := i < len(history.Attempts)-1
		if superseded && (attempt.State.Open() || attempt.State == ledger.Halting) {
			attempt.State = ledger.Closed
		}
		restarts = append(restarts, newRestart(history.Workload, attempt))
	}
	return restarts
}
