package apps

import (
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// These bound the memory that one namespace can make a run take. The manual's table of limits lists them.
const (
	// MaxWorkloadBytes is for the template and the metadata of one workload.
	MaxWorkloadBytes = 512 << 10
	// TrackedShare is for the workloads that a check judges, with their findings and all that their restarts take.
	TrackedShare = 64 << 20
	// rolloutShare is for templates, pods and revisions: those that a snapshot has read, and also those that a
	// run holds of all its snapshots.
	rolloutShare = 24 << 20
)

var (
	// ErrTooLarge is about a workload beyond MaxWorkloadBytes.
	ErrTooLarge = &checks.LimitError{
		Excess: fmt.Sprintf("its pod template and annotations have more than %d KiB", MaxWorkloadBytes>>10),
		Cure:   "make it smaller, or opt it out; nothing is rolled until then",
	}
	errShareTaken = &checks.LimitError{
		Excess: fmt.Sprintf("with it, the templates, pods and revisions of its namespace have more than %d MiB",
			rolloutShare>>20),
		Cure: "delete pods and ReplicaSets that are not needed, make templates smaller, or move it to another namespace",
	}
)

// Shares counts what a run holds of each namespace. All the snapshots of a run share one, so that a namespace which
// arrives event by event gets no more than one that a pass finds whole.
type Shares struct {
	tracked, rollouts share[checks.Object]
	// overflowing holds the namespaces in which a workload has been left out.
	overflowing sync.Map
}

// NewShares returns shares of which nothing is taken.
func NewShares() *Shares {
	// A restart adds labels and pods, and must not cost a workload its place.
	const slack = 4 << 20
	return &Shares{
		tracked:  share[checks.Object]{limit: TrackedShare, slack: slack},
		rollouts: share[checks.Object]{limit: rolloutShare, slack: slack},
	}
}

// Release gives back all that a workload has taken.
func (s *Shares) Release(workload checks.Object) {
	s.tracked.take(workload.Namespace, workload, 0)
	s.ReleaseRollout(workload)
}

// ReleaseRollout is for a workload that stays tracked, and of which no snapshot is held any more.
func (s *Shares) ReleaseRollout(workload checks.Object) {
	s.rollouts.take(workload.Namespace, workload, 0)
}

// Track takes so many bytes of a namespace's TrackedShare for a workload, in the place of what that had. It reports
// whether there is room.
func (s *Snapshot) Track(workload checks.Object, bytes int) bool {
	return s.take(&s.shares.tracked, workload, bytes)
}

// NoteOverflow says whether any workload of a namespace has been left out for lack of room.
func (s *Snapshot) NoteOverflow(namespace string, overflows bool) {
	if overflows {
		s.shares.overflowing.Store(namespace, true)
	} else {
		s.shares.overflowing.Delete(namespace)
	}
}

// MayBeLeftOut reports whether a workload has no part in a namespace that overflows.
func (s *Snapshot) MayBeLeftOut(workload checks.Object) bool {
	_, overflows := s.shares.overflowing.Load(workload.Namespace)
	return overflows && !s.shares.tracked.has(workload.Namespace, workload)
}

func (s *Snapshot) take(from *share[checks.Object], workload checks.Object, bytes int) bool {
	fits := from.take(workload.Namespace, workload, bytes)
	if fits && bytes > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.takers = append(s.takers, workload)
	}
	return fits
}

// Takers returns the workloads for which the snapshot has taken from the run's shares since the last call.
func (s *Snapshot) Takers() (workloads []checks.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	workloads, s.takers = s.takers, nil
	return workloads
}

// A reading is one thing that a snapshot holds: the objects of a kind that belong to a workload, or with no UID to any.
type reading struct {
	kind     checks.Kind
	workload types.UID
}

// share gives each namespace the same number of bytes. It is safe for concurrent use.
type share[Taker comparable] struct {
	// slack is room beyond limit. A taker that already has a part may grow into it, and a new one may not.
	limit, slack int

	mu       sync.Mutex
	accounts map[string]*account[Taker]
}

type account[Taker comparable] struct {
	total int
	taken map[Taker]int
}

func (s *share[Taker]) has(namespace string, taker Taker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accounts[namespace] != nil && s.accounts[namespace].taken[taker] > 0
}

// take replaces what a taker has, and reports whether there is room for that. If not, it has nothing.
func (s *share[Taker]) take(namespace string, taker Taker, bytes int) (fits bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.accounts == nil {
		s.accounts = map[string]*account[Taker]{}
	}
	if s.accounts[namespace] == nil {
		s.accounts[namespace] = &account[Taker]{taken: map[Taker]int{}}
	}
	a := s.accounts[namespace]
	room := s.limit
	if a.taken[taker] > 0 {
		room += s.slack
	}
	a.total -= a.taken[taker]
	delete(a.taken, taker)
	if fits = bytes == 0 || a.total+bytes <= room; fits && bytes > 0 {
		a.total, a.taken[taker] = a.total+bytes, bytes
	}
	if a.total == 0 {
		delete(s.accounts, namespace)
	}
	return fits
}

// textBytes is about what labels or annotations take in memory.
func textBytes(texts map[string]string) (size int) {
	const perEntry = 64
	for key, value := range texts {
		if key != corev1.LastAppliedConfigAnnotation {
			size += perEntry + len(key) + len(value)
		}
	}
	return size
}

// SizeOf returns about what the summary of a workload takes in memory, and is much cheaper than making that.
func SizeOf(fields workloadkind.Fields) int {
	meta, template := fields.Meta, fields.Template
	return template.Spec.Size() + fields.Selector.Size() +
		textBytes(meta.Labels) + textBytes(meta.Annotations) + textBytes(template.Labels) + textBytes(template.Annotations)
}
