package restart

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// records holds what checks remember of sources: the ledger's records, and the changes that it does not have yet.
// It is safe for concurrent use.
type records struct {
	// opened is closed once the ledger has first been read, or that has failed.
	opened chan struct{}

	mu sync.Mutex
	// byNamespace is nil for as long as the ledger has never been read, and err then says why.
	byNamespace map[string]checks.Records
	err         error
	// unstored holds the sources that have changed, and the check that changed each.
	unstored map[checks.Object]string
	// histories holds the ledger's, for Memory.Standing.
	histories map[checks.Object]ledger.History
}

// takeHistories adopts those of some workloads, and returns the sources whose halt has begun or ended with that.
func (r *records) takeHistories(
	stored map[checks.Object]ledger.History, changed iter.Seq[checks.Object],
) (sources []checks.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for workload := range changed {
		if before, after := haltedBy(r.histories[workload]), haltedBy(stored[workload]); !slices.Equal(before, after) {
			sources = slices.Concat(sources, before, after)
		}
		if r.histories[workload] = stored[workload]; len(stored[workload].Attempts) == 0 {
			delete(r.histories, workload)
		}
	}
	return sources
}

func haltedBy(history ledger.History) (sources []checks.Object) {
	for i, attempt := range history.Attempts {
		if attempt.FailedOnCopy() || i == len(history.Attempts)-1 && attempt.State == ledger.Halting {
			for _, cause := range attempt.Causes {
				sources = append(sources, cause.Source)
			}
		}
	}
	return sources
}

func (r *records) set(source checks.Object, record json.RawMessage) {
	if r.byNamespace[source.Namespace] == nil {
		r.byNamespace[source.Namespace] = checks.Records{}
	}
	r.byNamespace[source.Namespace][source] = record
	if record == nil {
		delete(r.byNamespace[source.Namespace], source)
	}
	if len(r.byNamespace[source.Namespace]) == 0 {
		delete(r.byNamespace, source.Namespace)
	}
}

// take adopts those of the ledger's records that have changed. They win over any change of ours.
func (r *records) take(stored checks.Records, changed []checks.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byNamespace == nil {
		r.byNamespace = map[string]checks.Records{}
	}
	for _, source := range changed {
		r.set(source, stored[source])
		delete(r.unstored, source)
	}
}

// open lets checks have the records. err, unless nil, is what they get while the ledger has never been read.
func (r *records) open(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = err
	select {
	case <-r.opened:
	default:
		close(r.opened)
	}
}

// changes returns what is to be stored, and the same sources as the checks know them.
func (r *records) changes() (checks.Records, sets.Set[gate.SourceKey]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changes, keys := make(checks.Records, len(r.unstored)), sets.New[gate.SourceKey]()
	for source, check := range r.unstored {
		changes[source] = r.byNamespace[source.Namespace][source]
		keys.Insert(gate.SourceKey{Check: check, Source: source})
	}
	return changes, keys
}

func (r *records) hasChanges() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.unstored) > 0
}

// stored notes that the ledger has changes. A record that has changed again meanwhile is still to be stored.
func (r *records) stored(changes checks.Records) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for source, record := range changes {
		if bytes.Equal(record, r.byNamespace[source.Namespace][source]) {
			delete(r.unstored, source)
		}
	}
}

// Memory is the records as one observation sees them. It implements checks.Memory.
type Memory struct {
	records *records
	check   string
	keeps   bool
	// lent holds the records as the check got them, and asked the namespaces that it asked for.
	lent  checks.Records
	asked sets.Set[string]
}

// Keeps implements checks.Memory.
func (m *Memory) Keeps() bool { return m.keeps }

// Standing implements checks.Memory.
func (m *Memory) Standing(input checks.Input, content []byte) checks.Standing {
	m.records.mu.Lock()
	defer m.records.mu.Unlock()
	return gate.StandingOf(m.records.histories, ledger.Cause{Check: m.check, Input: input}, content)
}

// IsRolling reports whether a workload's last restart is under way, or has halted.
func (m *Memory) IsRolling(workload checks.Object) bool {
	m.records.mu.Lock()
	defer m.records.mu.Unlock()
	state := m.records.histories[workload].Last().State
	return state.Open() || state == ledger.Halting
}

// Records implements checks.Memory.
func (m *Memory) Records(ctx context.Context, namespace string) (checks.Records, error) {
	r := m.records
	select {
	case <-r.opened:
	case <-ctx.Done():
		return nil, &checks.LedgerError{Err: ctx.Err()}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byNamespace == nil {
		return nil, r.err
	}
	found := checks.Records{}
	maps.Copy(found, r.byNamespace[namespace])
	if namespace == metav1.NamespaceAll {
		for _, some := range r.byNamespace {
			maps.Copy(found, some)
		}
	}
	m.asked.Insert(namespace)
	maps.Copy(m.lent, found)
	return found, nil
}

// Accept takes over what a check wants remembered. It refuses a result that rests
// on a record which another observation has changed meanwhile: the two would give
// one change of a source two different dates and labels.
func (m *Memory) Accept(result checks.Result) bool {
	r := m.records
	r.mu.Lock()
	defer r.mu.Unlock()
	if m.asked.Len() == 0 {
		return true
	}
	sources := slices.Collect(maps.Keys(result.Remember))
	for _, finding := range result.Findings {
		for _, input := range finding.Inputs {
			sources = append(sources, input.Source)
		}
	}
	for _, source := range sources {
		wasLent := m.asked.HasAny(source.Namespace, metav1.NamespaceAll)
		if wasLent && !bytes.Equal(m.lent[source], r.byNamespace[source.Namespace][source]) {
			return false
		}
	}
	if !m.keeps {
		return true
	}
	for source, record := range result.Remember {
		r.set(source, record)
		m.lent[source], r.unstored[source] = record, m.check
	}
	return true
}
