package revisions

import (
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestKilledAtEachWriteTheNextRunEndsWithOneRollout(t *testing.T) {
	t.Parallel()
	// The Lease, the intent, the patch, two marks, the release and the Event. Later
	// writes occur only on a slow machine, and are renewals of the Lease.
	const writes = 7
	for nth := range int32(writes) {
		for when, fate := range map[string]func(faulty.Fault) faulty.Fault{
			"before": func(kill faulty.Fault) faulty.Fault { return kill },
			"after":  faulty.LoseReply,
		} {
			t.Run(fmt.Sprintf("%s %d", when, nth+1), func(t *testing.T) {
				t.Parallel()
				s := scenario.New(t)
				shop := newShop(s)
				version := setPassword(s, "second").ResourceVersion

				killed := killAtWrite(s, nth+1, fate)
				if nth < writes-1 { // A quick rollout needs one mark less.
					require.Equal(t, -1, killed.ExitCode)
				}
				s.ExpireLease()
				next := s.Run(quick(s), "fix").Exits(0)

				assert.Len(t, append(killed.Landed(), next.Landed()...), 1)
				assert.Equal(t, 1, rollouts(s, shop))
				assert.Equal(t, version, s.Pod(shop).Labels[dbLabel])
				s.Run(quick(s), "fix").Exits(0).WritesNothing().Expect(revision, shop, "ok/Healthy")
			})
		}
	}
}

func killAtWrite(s *scenario.Scenario, nth int32, fate func(faulty.Fault) faulty.Fault) scenario.Result {
	var count atomic.Int32
	started := make(chan *scenario.Process, 1)
	kill := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		(<-started).Signal(os.Kill)
		faulty.Cut(w, r, server)
	}
	process := s.StartWith(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faulty.IsWrite(r) && count.Add(1) == nth {
			fate(kill)(w, r, server)
		}
		faulty.Pass(w, r, server)
	}), quick(s), "fix")
	started <- process
	return process.Wait()
}

func TestTheLeaseOfADeadRunIsWaitedOut(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	setPassword(s, "second")
	require.Equal(t, "create leases "+s.StateNamespace+"/driftmend 201",
		killAtWrite(s, 1, faulty.LoseReply).Writes[0].String())

	s.Run(quick(s), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
}

func TestUnusableLedgerRestartsNothingAndIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	for cure, spoil := range map[string]func(data map[string][]byte){
		"delete that Secret":      func(data map[string][]byte) { data["records.jsonl.gz"] = data["records.jsonl.gz"][:40] },
		"run the newer driftmend": func(data map[string][]byte) { data["format"] = []byte("99") },
	} {
		t.Run(cure, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			shop := newShop(s)
			shard := &ledgerShards(t, s)[0]
			s.Update(shard, func() { spoil(shard.Data) })
			setPassword(s, "second")

			fix := s.Run(quick(s), "fix").Exits(3).WritesNothing()

			assert.Contains(t, fix.Expect(revision, shop, "unknown/LedgerUnavailable").Hint, cure)
			for _, command := range []string{"status", "resume"} {
				assert.Contains(t, s.Run("", command).Exits(3).WritesNothing().Stderr, cure)
			}
		})
	}
}

func TestMissingOrForbiddenLedgerIsNoFirstSight(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)

	missing := s.Run(quick(s), "fix", "--state-namespace", "mistyped").Exits(3).WritesNothing()
	assert.Contains(t, missing.Expect(revision, shop, "unknown/LedgerUnavailable").Hint,
		"kubectl create namespace mistyped")

	elsewhere := s.LeastPrivileged(quick(s), "--state-namespace", s.NewNamespace())
	forbidden := s.RunWith(elsewhere, quick(s), "fix").Exits(3).WritesNothing()
	assert.Contains(t, forbidden.Expect(revision, shop, "unknown/LedgerUnavailable").Hint,
		"verbs: [list]} in namespace "+s.StateNamespace)
}

func TestRecordsGoWithTheirLastUserAndNotWithANarrowRun(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	tracked := func() string { return s.Run("", "status", "-o", "json").Exits(0).Stdout }

	s.Run("", "fix", "-n", s.NewNamespace()).Exits(0).WritesNothing()
	s.Run(quick(s), "fix", "--only", "ca-bundle").Exits(0).WritesNothing()
	s.Update(shop, func() { shop.Annotations = nil })
	s.Run(quick(s), "fix").Exits(0).WritesNothing()
	assert.Contains(t, tracked(), `"sources": 1`)

	s.Delete(shop)
	s.Run(quick(s), "fix").Exits(0)
	assert.Contains(t, tracked(), `"sources": 0`)
}
