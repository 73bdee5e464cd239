package runner

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/tests/inmemory"
)

const (
	namespaces = 40
	// Incidents begin in the first two days, and the last has ended half a day later.
	incidentsBeginFor, simulatedFor = 48 * time.Hour, 72 * time.Hour
)

// world is a cluster, and what happens to it in three days.
type world struct {
	inmemory.Cluster
	// mu guards the model, which requests and the clock both advance.
	mu   sync.Mutex
	apps map[checks.Object]*app
	// skew is how far the nodes' clocks are off.
	skew   time.Duration
	random *rand.Rand
	policy gate.Policy
	// own holds each namespace's own Secret, and copies those of the shared one.
	own, copies []*secret
	// involved holds the workloads whose Secret is going to change.
	involved sets.Set[checks.Object]
	// touched holds the workloads whose Secret has ever changed. No other can need a restart.
	touched []*app
	// events come in order of time.
	events []event
	values []*value
	// troubled holds the namespaces that have ever had a bad value or a blocked workload.
	troubled map[string]bool
}

type event struct {
	at time.Time
	do func()
}

func newWorld(seed uint64) *world {
	w := &world{
		apps:   map[checks.Object]*app{},
		random: rand.New(rand.NewPCG(seed, 0)), policy: gate.DefaultPolicy(), troubled: map[string]bool{},
		involved: sets.New[checks.Object](),
	}
	w.policy.MaxConcurrent, w.policy.Breaker.Namespaces = 1+w.random.IntN(5), w.random.IntN(2)*3
	w.policy.SharedSources = []conf.SourceRef{{Kind: checks.Secret, Name: "shared"}}
	w.skew = time.Duration(w.random.IntN(3)-1) * time.Minute

	// In one world of twenty, every namespace has a copy of the shared Secret.
	sharing := 4
	if seed%20 == 0 {
		sharing, w.policy.MaxConcurrent = namespaces, 25
	}
	w.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: DefaultStateNamespace}})
	first := w.newValue(good)
	for n := range namespaces {
		namespace := fmt.Sprint("team-", n)
		w.own = append(w.own, w.newSecret(namespace, "own", first, 1+w.random.IntN(3)))
		if n < sharing {
			w.copies = append(w.copies, w.newSecret(namespace, "shared", first, 1))
			w.copies[n].copies = &w.copies
		}
	}

	w.planChange(w.someTime(), w.copies, w.someFault())
	// Incidents come in bursts, so that they compete for slots.
	for range 2 {
		burst := w.someTime()
		for range 4 {
			at, s := burst.Add(w.between(0, 3*time.Minute)), w.own[w.random.IntN(namespaces)]
			if w.random.IntN(3) == 0 {
				w.planBlock(at, s.users[w.random.IntN(len(s.users))])
			}
			w.planChange(at, []*secret{s}, w.someFault())
		}
	}
	slices.SortStableFunc(w.events, func(a, b event) int { return a.at.Compare(b.at) })
	return w
}

func (w *world) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(w.random.Int64N(int64(most-least)))).Truncate(time.Second)
}

func (w *world) someTime() time.Time {
	return time.Now().Add(w.between(time.Minute, incidentsBeginFor))
}

func (w *world) someFault() fault {
	return []fault{good, good, good, crashes, staysUnready, crashesSlowly, crashesLate}[w.random.IntN(7)]
}

func (w *world) newValue(f fault) *value {
	w.values = append(w.values, &value{id: len(w.values), fault: f})
	return w.values[len(w.values)-1]
}

// newSecret adds a Secret and its users. One in ten is slow: it takes longer than the deadline, but keeps moving.
func (w *world) newSecret(namespace, name string, v *value, users int) *secret {
	s := &secret{Object: checks.Object{Kind: checks.Secret, Namespace: namespace, Name: name}, value: v}
	s.copies = &[]*secret{s}
	long := time.Now().Add(-time.Hour)
	for i := range users {
		a := &app{
			Object: s.Sibling(checks.Deployment, fmt.Sprint(name, i)), secret: s, startup: 5 * time.Second, label: "0",
			patches: map[string]int{},
		}
		replicas := 1
		if name == "own" && w.random.IntN(10) == 0 {
			a.startup, replicas = 4*time.Minute, 3
		}
		a.recreates = replicas == 1 && w.random.IntN(3) == 0
		for n := range replicas {
			a.pods = append(a.pods, &pod{
				name: fmt.Sprint(a.Name, "-first", n), label: a.label, created: long, started: long, ready: long, value: v,
			})
		}
		w.apps[a.Object] = a
		s.users = append(s.users, a)
		w.Put(a.deployment())
		a.publish(&w.Cluster, w.skew)
	}
	return s
}

// planChange writes one value to Secrets. A bad one is corrected or put back later, in the first of them
// long before the rest.
func (w *world) planChange(at time.Time, secrets []*secret, f fault) {
	for _, s := range secrets {
		for _, a := range s.users {
			w.involved.Insert(a.Object)
		}
	}
	w.planWrite(at, secrets, w.newValue(f))
	if f != good {
		correction, later := w.newValue(good), at.Add(w.between(time.Hour, 5*time.Hour))
		if w.random.IntN(2) == 0 {
			correction = w.values[0]
		}
		w.planWrite(later, secrets[:1], correction)
		w.planWrite(later.Add(w.between(0, time.Hour)), secrets[1:], correction)
	}
}

func (w *world) planWrite(at time.Time, secrets []*secret, v *value) {
	w.events = append(w.events, event{at, func() {
		for _, s := range secrets {
			if s.version == 0 {
				w.touched = append(w.touched, s.users...)
			}
			s.value.corrected = cmp.Or(s.value.corrected, at)
			s.value, s.version, s.changed = v, s.version+1, at
			w.troubled[s.Namespace] = w.troubled[s.Namespace] || v.fault != good
			w.Put(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: s.Name}})
		}
	}})
}

func (w *world) planBlock(at time.Time, a *app) {
	until := at.Add(w.between(5*time.Minute, 5*time.Hour))
	w.events = append(w.events, event{at, func() { a.blockedUntil, w.troubled[a.Namespace] = until, true }})
}

// advance plays the world up to now, and returns when something next happens in it.
func (w *world) advance() (next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := time.Now()
	for ; len(w.events) > 0 && !w.events[0].at.After(now); w.events = w.events[1:] {
		for _, a := range w.touched {
			a.advance(w.events[0].at)
		}
		w.events[0].do()
	}
	next = now.Add(simulatedFor)
	if len(w.events) > 0 {
		next = w.events[0].at
	}
	for _, a := range w.touched {
		if at := a.advance(now); !at.IsZero() && at.Before(next) {
			next = at
		}
		a.publish(&w.Cluster, w.skew)
	}
	return next
}
