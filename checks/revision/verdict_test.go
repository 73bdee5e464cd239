package revision

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

func TestVerdict(t *testing.T) {
	const (
		healthy = "ok/Healthy"
		suspect = "warning/SuspectedStale"
		stale   = "drifted/SourceChanged"
		missing = "pending/SourceMissing"
	)
	known := func(key string, optional bool) *story {
		return newStory(key, optional).write("a", "1", "b", "1").wait().start().wait().observe().wait()
	}
	a, all := func() *story { return known("a", false) }, func() *story { return known(apps.WholeSource, false) }

	for name, test := range map[string]struct {
		story *story
		want  string
	}{
		"first sight, pod newer":   {newStory("a", false).write("a", "1").wait().start(), healthy},
		"first sight, a tie":       {newStory("a", false).write("a", "1").start(), healthy},
		"first sight, pod older":   {newStory("a", false).start().wait().write("a", "1"), suspect},
		"a suspect stays one":      {newStory("a", false).start().wait().write("a", "1").observe().wait(), suspect},
		"a suspect is replaced":    {newStory("a", false).start().wait().write("a", "1").observe().wait().start(), healthy},
		"the same data again":      {a().write("a", "1", "b", "1"), healthy},
		"an unused key":            {a().write("a", "1", "b", "2"), healthy},
		"a used key":               {a().write("a", "2", "b", "1"), stale},
		"a used key, pod newer":    {a().write("a", "2", "b", "1").wait().start().wait(), healthy},
		"a used key, a tie":        {a().write("a", "2", "b", "1").start().wait(), stale},
		"changed and back, unseen": {a().write("a", "2").wait().write("a", "1"), healthy},
		"and a pod started in between": {
			a().write("a", "2", "b", "1").wait().start().wait().write("a", "1", "b", "1"), stale,
		},
		"or afterwards": {
			a().write("a", "2", "b", "1").wait().write("a", "1", "b", "1").wait().start().wait(), healthy,
		},
		"only an annotation, pod in between": {a().start().wait().annotate("synced"), healthy},
		"an unused key and back, both seen": {
			a().write("a", "1", "b", "2").observe().wait().start().wait().write("a", "1", "b", "1"), healthy,
		},
		"changed and back, both seen": {a().write("a", "2", "b", "1").observe().wait().write("a", "1", "b", "1"), healthy},
		"the pod had left the value": {
			a().write("a", "2", "b", "1").wait().rollNow().wait().write("a", "1", "b", "1"), stale,
		},
		"the pod had taken it from our roll": {
			a().write("a", "2").rollNow().wait().write("a", "3").observe().wait().write("a", "2"), healthy,
		},
		"its container restarted meanwhile": {
			a().write("a", "2").wait().rollNow().wait().write("a", "3").observe().wait().
				crashAgain().wait().write("a", "2"),
			stale,
		},
		"a suspect is one again": {
			newStory("a", false).start().wait().write("a", "1").observe().wait().
				write("a", "2").observe().wait().write("a", "1"),
			suspect,
		},
		"a key was gone for an unknown time": {
			known("a", true).write("b", "1").wait().start().wait().observe().wait().write("a", "1", "b", "1"), stale,
		},
		"pod newer, its node's clock behind": {a().write("a", "2").wait().start().skewed(-time.Hour), healthy},
		"pod older, its node's clock ahead":  {a().skewed(time.Hour).write("a", "2"), stale},
		"an unready pod of our roll has restarted since": {
			a().write("a", "2").wait().rollNow().wait().write("a", "3").wait().crashAgain(), stale,
		},
		"restored, and an unused key written": {
			a().restoredAfter(func(s *story) { s.write("a", "2").wait().rollNow().wait().write("a", "2", "b", "2") }), suspect,
		},
		"restored, and nothing written": {
			a().restoredAfter(func(s *story) { s.write("a", "2").wait().rollNow().wait() }), healthy,
		},
		"restored, and the old value is back": {a().restoredAfter(func(s *story) {
			s.write("a", "2").wait().rollNow().wait().write("a", "1").wait().write("a", "1", "b", "2")
		}), suspect},
		"restored, and then changed": {a().restoredAfter(func(s *story) {
			s.write("a", "2").wait().rollNow().wait().write("a", "2", "b", "2")
		}).observe().wait().write("a", "3"), stale},
		"a key is added":                       {all().write("a", "1", "b", "1", "c", "1"), stale},
		"a key is removed":                     {all().write("a", "1"), stale},
		"a removal has no date but our own":    {all().write("a", "1").wait().start().wait(), stale},
		"a key and value trade a letter":       {all().write("a", "1b", "", "1"), stale},
		"a required key vanishes":              {a().write("b", "1"), missing},
		"a required source vanishes":           {a().delete(), missing},
		"it returns unchanged":                 {a().delete().observe().wait().write("a", "1"), healthy},
		"it returns changed":                   {a().delete().observe().wait().write("a", "2"), stale},
		"an optional source vanishes":          {known("a", true).delete(), stale},
		"an optional source is absent":         {newStory("a", true).start().wait(), healthy},
		"an optional source appears":           {newStory("a", true).start().observe().wait().write("a", "1"), stale},
		"an optional source appears, no key a": {newStory("a", true).start().observe().wait().write("b", "1"), healthy},
	} {
		t.Run(name, func(t *testing.T) {
			finding, _ := test.story.judge()
			assert.Equal(t, test.want, fmt.Sprintf("%s/%s", finding.Status, finding.Reason))
			assert.Equal(t, test.want == stale, len(finding.Repairs) > 0)
		})
	}
}

// A run follows every step here, so the check has all that it could know.
func TestAPodIsRolledExactlyWhenItsValuesAreOld(t *testing.T) {
	rolls := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStory([]string{"a", apps.WholeSource}[random.IntN(2)], true).write("a", "0").wait().start().observe()
		values := func() string {
			value, present := s.content.Data["a"]
			if s.use.key == "a" {
				return fmt.Sprintf("%t %q", present, value)
			}
			return fmt.Sprint(s.content.Exists, s.content.Data)
		}
		loaded := values()
		for step := range 30 {
			switch s.wait(); random.IntN(6) {
			case 0:
				s.delete()
			case 1:
				s.start()
				loaded = values()
			default:
				var pairs []string
				for _, key := range []string{"a", "b"} {
					if value := random.IntN(3); value > 0 {
						pairs = append(pairs, key, fmt.Sprint(value))
					}
				}
				s.write(pairs...)
			}

			finding, _ := s.judge()
			require.Equal(t, loaded != values(), len(finding.Repairs) > 0, "seed %d, step %d: %s", seed, step, finding.Message)
			if len(finding.Repairs) > 0 {
				s.roll(finding)
				loaded, rolls = values(), rolls+1
			}
			finding, stored := s.judge()
			require.Equal(t, checks.OK, finding.Status, "seed %d, step %d", seed, step)
			require.False(t, stored, "seed %d, step %d: a second look wrote the ledger", seed, step)
		}
	}
	require.Greater(t, rolls, 1000, "the stories must call for rolls")
}

// Here restarts are held back most of the time, and runs miss some changes.
func TestAPodThatWasSparedIsJudgedByWhatItHolds(t *testing.T) {
	spared := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStory([]string{"a", apps.WholeSource}[random.IntN(2)], false).write("a", "0").wait().start().wait().observe()
		present, loaded, changes, missed := "0", "0", 0, false
		for step := range 30 {
			next := fmt.Sprint(random.IntN(3))
			if next == present {
				continue
			}
			s.wait().write("a", next)
			if random.IntN(4) == 0 {
				s.wait().start()
				loaded, changes, missed = next, 0, false
			}
			if changes++; random.IntN(4) == 0 {
				// It is put back before any run has seen it.
				s.wait().write("a", present)
				missed = true
			} else {
				present = next
			}

			finding, _ := s.wait().judge()

			rolls := len(finding.Repairs) > 0
			if loaded != present {
				require.True(t, rolls, "seed %d, step %d: a pod on an old value passes", seed, step)
			} else if changes <= keptValues && !missed {
				require.False(t, rolls, "seed %d, step %d: a pod on the present value is rolled", seed, step)
				spared++
			}
		}
	}
	require.Greater(t, spared, 1000, "the stories must have such pods")
}
