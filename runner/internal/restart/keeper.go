package restart

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// A keeper has a run's hold on the ledger and the Lease. Only the coordinator's steps use it.
type keeper struct {
	ledger  *ledger.Ledger
	lease   *ledger.Lease
	records *records
	store   *findings.Store
	// wasRead is set once the ledger has been, and wasNew if it held nothing then. mustRead is set while our
	// reading of it is of no use.
	wasRead, wasNew, mustRead bool
	// releaseAt is when a run that stays gives up the Lease, so that other runs can work beside it.
	releaseAt time.Time

	// err is the last failure, until a step succeeds. hadWork is set if it has kept anything from being stored.
	err     error
	hadWork bool
	// failures counts those since anything was last stored, and retryAt is when the next try may begin.
	failures int
	retryAt  time.Time
	backoff  wait.Backoff
}

const (
	// leaseLinger is how long a run that stays keeps the Lease for the steps that follow one another.
	// Another run waits for it unless it sees it renewed, which takes two seconds.
	leaseLinger = 750 * time.Millisecond
	// leaseForReplanning is the longest that it keeps the Lease while it observes again.
	leaseForReplanning = 30 * time.Second
	// maxFlushed is how many shards of records are stored between two steps.
	maxFlushed = 16
	// maxMerges bounds the tries of one commit.
	maxMerges = 16
)

var ledgerBackoff = wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 2 * time.Minute, Steps: math.MaxInt}

func newKeeper(api kube.API, namespace string, store *findings.Store) *keeper {
	return &keeper{
		ledger: ledger.New(api, namespace), lease: ledger.NewLease(api, namespace), store: store, mustRead: true,
		backoff: ledgerBackoff, records: &records{
			opened: make(chan struct{}), unstored: map[checks.Object]string{}, histories: map[checks.Object]ledger.History{},
		},
	}
}

// read brings the ledger up to date, and returns the objects whose records another run had changed. Those are
// observed again: against an older reading of a workload, its restart would look reverted.
func (k *keeper) read(ctx context.Context) ([]checks.Object, error) {
	// Half of the time is left for the repairs that need no ledger.
	ctx, cancel := context.WithTimeout(ctx, k.store.Limits.Timeout/2)
	defer cancel()
	changed, err := k.ledger.Refresh(ctx)
	defer k.records.open(err)
	if err != nil {
		return nil, err
	}
	k.shareHistories(slices.Values(changed))
	k.records.take(k.ledger.Sources, changed)
	for _, object := range changed {
		// No check has had the record of a source before the first reading.
		if _, isSource := k.ledger.Sources[object]; k.wasRead || !isSource {
			k.store.Changed(object, time.Time{})
		}
	}
	if !k.wasRead {
		k.wasNew = k.ledger.Summary().New
	}
	k.wasRead, k.mustRead = true, false
	return changed, nil
}

// shareHistories lets checks know of halts, and has the findings that rest on one observed again.
func (k *keeper) shareHistories(changed iter.Seq[checks.Object]) {
	for _, source := range k.records.takeHistories(k.ledger.Histories, changed) {
		k.store.Changed(source.Anywhere(), time.Time{})
	}
}

// lock takes the Lease, and returns the objects whose records had changed before that.
func (k *keeper) lock(ctx context.Context) (changed []checks.Object, err error) {
	if k.lease.Held() {
		return nil, nil
	}
	undisturbed, err := k.lease.Acquire(ctx)
	if err == nil {
		k.keepLease(leaseLinger)
	}
	if err != nil || undisturbed {
		return nil, err
	}
	return k.read(ctx)
}

// keepLease says when a run that stays gives up the Lease. Any other keeps it until it ends.
func (k *keeper) keepLease(length time.Duration) {
	if k.store.Limits.Stays() {
		k.releaseAt = time.Now().Add(length)
	}
}

// commit stores histories, and with them the changed records that due picks. If another run has written the ledger
// meanwhile, it reads the ledger and tries again. It returns errPlanOutdated if restsOn is true of a record
// that the other run has changed.
func (k *keeper) commit(
	ctx context.Context, histories map[checks.Object]ledger.History,
	due func(checks.Records) checks.Records, restsOn func(checks.Object) bool,
) error {
	for try := 1; ; try++ {
		unstored, _ := k.records.changes()
		sources := due(unstored)
		change, now := ledger.Change{Sources: sources, Histories: histories}, time.Now()
		refusal := k.ledger.Commit(ctx, change, now)
		if refusal == nil {
			k.records.stored(sources)
			k.shareHistories(maps.Keys(histories))
			if len(sources)+len(histories) > 0 {
				k.failures, k.backoff = 0, ledgerBackoff
			}
			return nil
		}
		if !kube.Outdated(refusal) || try == maxMerges {
			return refusal
		}
		changed, err := k.read(ctx)
		// A part of our own change may have landed, in another shard.
		outdates := func(object checks.Object) bool { return restsOn(object) && !k.ledger.Holds(change, object, now) }
		switch {
		case err != nil:
			return err
		case len(changed) == 0 && try > 1:
			// No other run has written, so trying again would not help.
			return refusal
		case slices.ContainsFunc(changed, outdates):
			return errPlanOutdated
		}
	}
}

// beside picks the records that must be stored with what a plan does to some workloads. A run that ends takes all.
// One that stays leaves those of other namespaces to flush, so that no team's restart waits for another's records.
func (k *keeper) beside(workloads ...iter.Seq[checks.Object]) func(checks.Records) checks.Records {
	namespaces := sets.New[string]()
	for _, some := range workloads {
		for workload := range some {
			namespaces.Insert(workload.Namespace)
		}
	}
	return func(unstored checks.Records) checks.Records {
		maps.DeleteFunc(unstored, func(source checks.Object, _ json.RawMessage) bool {
			return k.store.Limits.Stays() && !namespaces.Has(source.Namespace)
		})
		return unstored
	}
}

// flush stores the changed records a shard at a time. After the first, it gives way to a restart that is asked for.
func (k *keeper) flush(ctx context.Context) error {
	for shards := 0; k.records.hasChanges(); shards++ {
		if shards == maxFlushed || shards > 0 && k.store.HasNewRequest() {
			k.store.Enqueue(findings.Restarts, 0)
			break
		}
		if err := k.commit(ctx, nil, k.ledger.Batch, func(checks.Object) bool { return false }); err != nil {
			return err
		}
	}
	return nil
}

func (k *keeper) fail(err error, hadWork bool) {
	sources, _ := k.records.changes()
	k.hadWork = hadWork || len(sources) > 0 || k.err != nil && k.hadWork
	k.err, k.mustRead, k.failures, k.retryAt = err, true, k.failures+1, time.Now().Add(k.backoff.Step())
	if k.isMissed() {
		k.store.Log.Warn().Err(err).Msg("ledger")
	}
}

// isMissed reports whether a failure has kept a repairing run from anything.
func (k *keeper) isMissed() bool {
	return k.err != nil && k.store.Repairs && (k.hadWork || k.store.NeedsLedger())
}

// willRetry reports whether the ledger is to be read again after its failure. No later run follows one that stays.
func (k *keeper) willRetry() bool {
	// A shard that is not found may have been deleted under us. Twice means the namespace.
	lasting := kube.Refused(k.err) || apierrors.IsNotFound(k.err) && k.failures > 1 ||
		isUnusable(k.err) || errors.Is(k.err, checks.ErrCredentials)
	return k.mustRead && k.err != nil && (k.store.Limits.Stays() ||
		!lasting && k.failures < repair.MaxFailures && k.store.Limits.LastsUntil(k.retryAt) && k.isMissed())
}

// isUnusable reports whether the ledger was read, and needs a person.
func isUnusable(err error) bool {
	return errors.Is(err, ledger.ErrDamaged) || errors.Is(err, ledger.ErrNewer)
}
