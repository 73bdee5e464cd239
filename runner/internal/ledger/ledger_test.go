package ledger

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
)

func reopen(t *testing.T, stored map[int]*corev1.Secret) *Ledger {
	l := newLedger(nil, "driftmend")
	for _, index := range slices.Sorted(maps.Keys(stored)) {
		require.NoError(t, l.open(index, stored[index]))
	}
	return l
}

// Records of random bytes do not compress, and are large enough to move between shards.
func TestACrashBetweenShardsLeavesEachRecordOldOrNew(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, stored := rand.New(source), map[int]*corev1.Secret{}
	for round := 1; round <= 15; round++ {
		before, l := reopen(t, stored), reopen(t, stored)
		var change Change
		for _, n := range random.Perm(10)[:4] {
			object := checks.Object{Kind: checks.Secret, Namespace: "shop", Name: strconv.Itoa(n)}
			if random.IntN(5) == 0 {
				change.Forget = append(change.Forget, object)
				continue
			}
			record := checks.SourceRecord{Source: object, Salt: make([]byte, 1+random.IntN(400<<10)), Latest: checks.Mark{Serial: round}}
			_, err := source.Read(record.Salt)
			require.NoError(t, err)
			change.Sources = append(change.Sources, record)
		}
		require.NoError(t, l.apply(change, time.Now()))

		dirty := l.toWrite()
		written := dirty[:random.IntN(len(dirty)+1)]
		for _, index := range written {
			data, err := encodeShard(l.shards[index].lines)
			require.NoError(t, err)
			require.Less(t, len(data[recordsKey]), corev1.MaxSecretSize)
			stored[index] = &corev1.Secret{Data: data}
		}

		after := reopen(t, stored)
		for n := range 10 {
			object := checks.Object{Kind: checks.Secret, Namespace: "shop", Name: strconv.Itoa(n)}
			allowed := []int{serialIn(l, object)}
			if len(written) < len(dirty) {
				allowed = append(allowed, serialIn(before, object))
			}
			require.Contains(t, allowed, serialIn(after, object), "round %d, record %d", round, n)
		}
	}
	assert.Greater(t, len(stored), 2)
}

// serialIn returns 0 for a source that has no record.
func serialIn(l *Ledger, source checks.Object) int {
	if record, found := l.Sources[source]; found {
		return record.Load().Latest.Serial
	}
	return 0
}

func TestPruned(t *testing.T) {
	const day = 24 * time.Hour
	now := time.Now()
	for name, test := range map[string]struct {
		ages []time.Duration
		last State
		kept int
	}{
		"all of the last hour":     {slices.Repeat([]time.Duration{time.Minute}, 9), Done, 9},
		"five of the last week":    {slices.Repeat([]time.Duration{day}, 9), Done, 5},
		"the latest for a quarter": {[]time.Duration{89 * day, 89 * day}, Done, 1},
		"nothing older":            {[]time.Duration{91 * day}, Done, 0},
		"a halt for ever":          {[]time.Duration{999 * day, 999 * day}, Halting, 1},
	} {
		var history History
		for _, age := range test.ages {
			history = history.With(Attempt{At: now.Add(-age), State: test.last})
		}
		assert.Len(t, history.pruned(now).Attempts, test.kept, name)
	}
}

func TestAHistoryNeverOutgrowsAShard(t *testing.T) {
	now, workload := time.Now(), checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "greedy"}
	cause := Cause{Input: checks.Input{Source: workload.Sibling(checks.Secret, strings.Repeat("x", 253))}}
	history := History{Workload: workload}
	for pods := range 40 {
		history = history.With(Attempt{At: now, State: Done, Labels: map[string]string{"a": "b"}, Pods: pods, Causes: slices.Repeat([]Cause{cause}, 256)})
	}
	l := newLedger(nil, "driftmend")

	require.NoError(t, l.apply(Change{Histories: []History{history}}, now))

	assert.LessOrEqual(t, l.shards[0].size, shardBudget)
	assert.Equal(t, history.Last(), l.Histories[workload].Last())
}

func TestWhatCouldNotBeReadBackIsNotStored(t *testing.T) {
	db := checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "db"}
	for name, change := range map[string]Change{
		"no salt":       {Sources: []checks.SourceRecord{{Source: db}}},
		"no source":     {Sources: []checks.SourceRecord{{Source: db.Sibling(checks.Service, "db"), Salt: []byte("salt")}}},
		"no such year":  {Sources: []checks.SourceRecord{{Source: db, Salt: []byte("salt"), DataTime: time.Now().AddDate(9000, 0, 0)}}},
		"half a change": {Histories: []History{{Workload: db.Sibling(checks.Deployment, "web"), Attempts: []Attempt{{At: time.Now(), State: Done}}}}},
	} {
		// With no client, a write would panic.
		assert.ErrorContains(t, newLedger(nil, "driftmend").Commit(t.Context(), change, time.Now()), "cannot be stored", name)
	}
}

func TestTheFailureOfASharedSourceIsKeptForAsLongAsItHoldsCopiesBack(t *testing.T) {
	began := time.Now()
	failed := Attempt{At: began, State: Closed, Failure: &Failure{}, Causes: []Cause{{Fingerprint: []byte("bad")}}}
	history := History{Attempts: append([]Attempt{failed}, slices.Repeat([]Attempt{{At: began, State: Done}}, 9)...)}

	assert.Equal(t, []Attempt{failed}, history.pruned(began.AddDate(1, 0, 0)).Attempts)
	history.Attempts[0].Causes = []Cause{{}}
	assert.Empty(t, history.pruned(began.AddDate(1, 0, 0)).Attempts)
}
