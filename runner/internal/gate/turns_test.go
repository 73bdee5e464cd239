package gate

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

// begin stores a plan and makes its writes. It returns the namespaces of those.
func (f *fixture) begin() (namespaces string) {
	for _, start := range f.plan().Begin {
		f.write(start)
		namespaces += start.Workload.Namespace
	}
	return namespaces
}

// spread makes a fixture with one workload for each letter, which is its namespace.
func spread(namespaces string, maxConcurrent int) *fixture {
	f := newFixture(len(namespaces), Policy{MaxConcurrent: maxConcurrent, Deadline: 10 * time.Minute})
	for i, m := range f.members {
		m.Namespace = namespaces[i : i+1]
	}
	return f
}

func TestNamespacesTakeTurns(t *testing.T) {
	assert.Equal(t, "abcaba", spread("aaaabbc", 6).begin())

	f := spread(strings.Repeat("a", 150)+"bc", 1)
	order := ""
	for range 5 {
		order += f.begin()
		for _, m := range f.members {
			f.finish(m)
		}
	}
	assert.Equal(t, "abcaa", order)
}

func TestARolloutThatStandsStillGivesItsSlotToOtherNamespacesOnly(t *testing.T) {
	for namespaces, want := range map[string]string{"aab": "b", "aa": ""} {
		f := spread(namespaces, 1)
		assert.Equal(t, "a", f.begin())
		f.now = f.now.Add(yieldAfter - time.Second)
		assert.Empty(t, f.begin())
		f.now = f.now.Add(time.Second)
		assert.Equal(t, want, f.begin())
	}
}

func TestTheBreakerTripsOnlyOnTroubleThatComesTogether(t *testing.T) {
	breaker := Breaker{Namespaces: 3, Within: 30 * time.Minute}
	for _, test := range []struct {
		namespaces string
		minutes    []int
		want       string
	}{
		{"abc", []int{0, 10, 30}, "abc"},
		{"abc", []int{0, 10, 31}, ""},
		{"aaab", []int{0, 1, 2, 3}, ""},
		{"abcd", []int{0, 100, 110, 120}, "bcd"},
		{"abcd", []int{0, 20, 30, 45}, "abcd"},
	} {
		var all []trouble
		for i, minute := range test.minutes {
			since := time.Time{}.Add(time.Duration(minute) * time.Minute)
			all = append(all, trouble{workload: checks.Object{Namespace: test.namespaces[i : i+1]}, since: since})
		}
		got := ""
		for _, found := range breaker.together(all) {
			got += found.workload.Namespace
		}
		assert.Equal(t, test.want, got, test)
	}
}
