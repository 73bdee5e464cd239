package ledger

import (
	"bytes"
	"encoding/json"
	"io"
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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func reopen(t *testing.T, stored map[int]*corev1.Secret) *Ledger {
	l := New(nil, "driftmend")
	require.NoError(t, l.open(stored))
	return l
}

type testRecord struct {
	Source  checks.Object `json:"source"`
	Serial  int
	Padding []byte
}

func (r testRecord) encode(t *testing.T) json.RawMessage {
	encoded, err := json.Marshal(r)
	require.NoError(t, err)
	return encoded
}

func secret(n int) checks.Object {
	return checks.Object{Kind: checks.Secret, Namespace: "shop", Name: strconv.Itoa(n)}
}

func newCluster() *inmemory.Cluster {
	cluster := &inmemory.Cluster{}
	cluster.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "driftmend"}})
	return cluster
}

func load(t *testing.T, cluster *inmemory.Cluster) *Ledger {
	l, err := Load(t.Context(), cluster, "driftmend")
	require.NoError(t, err)
	return l
}

// Records of random bytes do not compress, and are large enough to move between shards.
func TestACrashBetweenShardsLeavesEachRecordOldOrNew(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random, cluster := rand.New(source), newCluster()
	for round := 1; round <= 15; round++ {
		l, change := load(t, cluster), Change{Sources: checks.Records{}}
		before := maps.Clone(l.Sources)
		for _, n := range random.Perm(10)[:4] {
			change.Sources[secret(n)] = nil
			if random.IntN(5) > 0 {
				record := testRecord{Source: secret(n), Serial: round, Padding: make([]byte, random.IntN(400<<10))}
				_, err := source.Read(record.Padding)
				require.NoError(t, err)
				change.Sources[secret(n)] = record.encode(t)
			}
		}
		writesLeft := random.IntN(6)
		cluster.Before(func(string) error {
			if writesLeft--; writesLeft < 0 {
				return io.EOF
			}
			return nil
		})

		err := l.Commit(t.Context(), change, time.Now())

		cluster.Intercept = nil
		after := load(t, cluster)
		for n := range 10 {
			want, changed := change.Sources[secret(n)]
			isOld := bytes.Equal(before[secret(n)], after.Sources[secret(n)])
			isNew := changed && bytes.Equal(want, after.Sources[secret(n)])
			require.True(t, isNew || isOld && (!changed || err != nil), "round %d, record %d", round, n)
		}
	}
	assert.Greater(t, len(load(t, cluster).shards), 2)
}

func TestRefreshNamesWhatAnotherRunHasChanged(t *testing.T) {
	cluster := newCluster()
	commit := func(l *Ledger, n, serial int) error {
		record := testRecord{Source: secret(n), Serial: serial}.encode(t)
		return l.Commit(t.Context(), Change{Sources: checks.Records{secret(n): record}}, time.Now())
	}
	ours := load(t, cluster)
	require.NoError(t, commit(ours, 1, 1))
	require.NoError(t, commit(load(t, cluster), 2, 1))

	require.True(t, kube.Outdated(commit(ours, 3, 1)))
	assert.NotContains(t, ours.Sources, secret(3), "what was not stored must not count")

	changed, err := ours.Refresh(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []checks.Object{secret(2)}, changed)
	require.NoError(t, commit(ours, 3, 1))
	assert.Len(t, load(t, cluster).Sources, 3)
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
		history = history.With(Attempt{
			At: now, State: Done, Labels: map[string]string{"a": "b"}, Pods: pods, Causes: slices.Repeat([]Cause{cause}, 256),
		})
	}
	l := load(t, newCluster())
	require.NoError(t, l.Commit(t.Context(), Change{Histories: map[checks.Object]History{workload: history}}, now))

	assert.LessOrEqual(t, l.shards[0].size, shardBudget)
	assert.Equal(t, history.Last(), l.Histories[workload].Last())
}

func TestWhatCouldNotBeReadBackIsNotStored(t *testing.T) {
	db := secret(1)
	service, web := db.Sibling(checks.Service, "db"), db.Sibling(checks.Deployment, "web")
	half := History{Workload: web, Attempts: []Attempt{{At: time.Now(), State: Done}}}
	for name, change := range map[string]Change{
		"not JSON":       {Sources: checks.Records{db: []byte("{")}},
		"two lines":      {Sources: checks.Records{db: append(testRecord{Source: db}.encode(t), '\n')}},
		"another source": {Sources: checks.Records{db: testRecord{Source: secret(2)}.encode(t)}},
		"no source":      {Sources: checks.Records{service: testRecord{Source: service}.encode(t)}},
		"half a change":  {Histories: map[checks.Object]History{web: half}},
	} {
		// With no client, a write would panic.
		assert.ErrorContains(t, New(nil, "driftmend").Commit(t.Context(), change, time.Now()), "cannot be stored", name)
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

func TestAnEmptyShardIsDeletedWhereThatIsAllowed(t *testing.T) {
	for _, allowed := range []bool{true, false} {
		cluster := newCluster()
		cluster.Intercept = func(r inmemory.Request, serve func() error) error {
			if r.Verb == "delete" && !allowed {
				return apierrors.NewForbidden(corev1.Resource("secrets"), r.Object.Name, io.EOF)
			}
			return serve()
		}
		l, stored, forgotten := load(t, cluster), checks.Records{}, checks.Records{}
		for n := range 3 {
			stored[secret(n)] = testRecord{Source: secret(n), Padding: make([]byte, shardTarget)}.encode(t)
			forgotten[secret(n)] = nil
		}
		require.NoError(t, l.Commit(t.Context(), Change{Sources: stored}, time.Now()))

		require.NoError(t, l.Commit(t.Context(), Change{Sources: forgotten}, time.Now()))

		l = load(t, cluster)
		assert.Empty(t, l.Sources)
		assert.Len(t, l.shards, map[bool]int{true: 1, false: 3}[allowed])
	}
}
