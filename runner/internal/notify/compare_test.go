package notify

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
)

var (
	web    = deployment("web")
	policy = checks.Object{Kind: checks.ValidatingWebhooks, Name: "policy"}
)

func deployment(name string) checks.Object {
	return checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: name}
}

// found takes a verdict such as failed/Halted.
func found(object checks.Object, part, verdict string) checks.Finding {
	status, reason, _ := strings.Cut(verdict, "/")
	finding := checks.Finding{Check: "revision", Object: object, Part: part}
	return finding.With(checks.Status(status), checks.Reason(reason), "the cause")
}

func findings(all ...checks.Finding) []checks.Finding { return all }

func onWeb(verdict string) []checks.Finding { return findings(found(web, "", verdict)) }

func TestWhatIsNews(t *testing.T) {
	type run struct {
		findings  []checks.Finding
		narrowing string
		// sent is the counts of its message, if there is one.
		sent string
	}
	fails, still := run{findings: halted, sent: "1 failed"}, run{findings: halted}
	timeout := findings(engine.AboutTheRun().With(checks.Unknown, checks.ReasonTimeout, ""))
	list := func(kind checks.Kind, namespace, verdict string) []checks.Finding {
		return findings(found(checks.Object{Kind: kind, Namespace: namespace}, "", verdict))
	}
	const missing, mismatch, empty = "drifted/SidecarMissing", "drifted/ConfigMismatch", "drifted/EmptyBundle"
	for name, c := range map[string]struct {
		statuses []Status
		runs     []run
	}{
		"a fault is sent once, its end once, and its return again": {runs: []run{
			{findings: healthy}, fails, still, {findings: healthy, sent: "1 resolved"}, {findings: healthy}, fails,
		}},
		"a repair ends a fault": {runs: []run{fails, {findings: repaired, sent: "1 resolved"}}},
		"so does deleting it":   {runs: []run{fails, {sent: "1 resolved"}, {}}},
		"a warning is no cure": {runs: []run{
			fails, {findings: onWeb("warning/OnDelete"), sent: "1 warning"}, {findings: healthy},
		}},
		"another status or cause": {runs: []run{
			{findings: onWeb("drifted/SourceMissing"), sent: "1 drifted"},
			fails,
			{findings: onWeb("failed/RolloutFailed"), sent: "1 failed"},
		}},
		"a retry is no cure":       {runs: []run{fails, {findings: onWeb("pending/RollingOut")}, still}},
		"an unread object":         {runs: []run{fails, {findings: onWeb("unknown/Unreachable")}, still}},
		"one that the audit skips": {runs: []run{fails, {findings: onWeb("skipped/NotSeenLive")}, still}},
		"a run that timed out":     {runs: []run{fails, {findings: timeout}, still}},
		"a list that failed":       {runs: []run{fails, {findings: list(checks.Deployment, "", "unknown/Forbidden")}, still}},
		"in another namespace": {runs: []run{
			fails, {findings: list(checks.Deployment, "blog", "unknown/Forbidden"), sent: "1 resolved"},
		}},
		"a kind that is skipped": {runs: []run{
			fails, {findings: list(checks.DaemonSet, "", "skipped/Forbidden"), sent: "1 resolved"},
		}},
		"a narrowed run ends only what it sees": {runs: []run{
			fails, {narrowing: "-n blog"}, still, {findings: healthy, narrowing: "-n shop", sent: "1 resolved"},
		}},
		"or what a run with the same flags sent": {runs: []run{
			{findings: halted, narrowing: "-n shop", sent: "1 failed"},
			{narrowing: "-n blog"},
			{narrowing: "-n shop", sent: "1 resolved"},
		}},
		"pods come and go": {runs: []run{
			{findings: findings(found(web, "a", missing), found(web, "b", mismatch)), sent: "1 drifted"},
			{findings: findings(found(web, "b", mismatch), found(web, "c", missing))},
			{findings: findings(found(web, "b", "unknown/Timeout"), found(web, "d", "ok/Healthy"))},
			{findings: findings(found(web, "d", "ok/Healthy")), sent: "1 resolved"},
		}},
		"webhooks are told apart": {runs: []run{
			{findings: findings(found(policy, "a", empty), found(policy, "b", "ok/Healthy")), sent: "1 drifted"},
			{findings: findings(found(policy, "", "unknown/Timeout"))},
			{findings: findings(found(policy, "b", empty), found(policy, "a", "ok/Healthy")), sent: "1 drifted, 1 resolved"},
		}},
		"what is unknown, if that is asked for": {statuses: []Status{Unknown}, runs: []run{
			{findings: timeout, sent: "1 unknown"}, {findings: timeout}, {sent: "1 resolved"},
		}},
		"each repair, if that is asked for": {statuses: []Status{Failed, Fixed}, runs: []run{
			{findings: repaired, sent: "1 fixed"}, {findings: repaired, sent: "1 fixed"},
			{findings: healthy}, fails, {findings: repaired, sent: "1 resolved"},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var told record
			for i, r := range c.runs {
				f := filter{Destination: Destination{Statuses: c.statuses}, narrowing: r.narrowing, budget: recordBudget}
				var repairs []change
				if f.wants(checks.Fixed) {
					repairs = repairsIn(r.findings)
				}
				diff := f.compare(told, newReport(r.findings), repairs)
				sent := ""
				if diff.isNews {
					sent = count(diff)
				}
				assert.Equal(t, r.sent, sent, "run %d", i+1)
				told = diff.next
			}
		})
	}
}

var byDefault = filter{budget: recordBudget}

func TestAStatusThatIsNoLongerAskedForIsNotCalledResolved(t *testing.T) {
	current := newReport(onWeb("warning/OnDelete"))
	warnings := filter{Destination: Destination{Statuses: []Status{Warning}}, budget: recordBudget}
	told := warnings.compare(record{}, current, nil).next
	require.Len(t, told.Open, 1)

	diff := byDefault.compare(told, current, nil)

	assert.False(t, diff.isNews)
	assert.Empty(t, diff.next.Open)
}

func TestAFullRecordIsBoundedAndHidesNoOtherNamespace(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	failure := func(length int) checks.Finding {
		const letters = "abcdefghijklmnopqrstuvwxyz0123456789-"
		name := make([]byte, length)
		for i := range name {
			name[i] = letters[random.IntN(len(letters))]
		}
		return found(deployment(string(name)), "", "failed/Halted")
	}
	for _, length := range []int{5, 30, 253} {
		var all []checks.Finding
		for range 10_000 {
			all = append(all, failure(length))
		}
		var told record
		// run stores the record as a real run would.
		run := func() difference {
			diff := byDefault.compare(told, newReport(all), nil)
			text, err := diff.next.encode()
			require.NoError(t, err)
			assert.Less(t, len(text), 192<<10, "of 256 KiB, the rest is for unsent repairs")
			told, err = decodeRecord(text)
			require.NoError(t, err)
			return diff
		}

		first := run()
		assert.Positive(t, told.Overflow)
		assert.Equal(t, len(all), len(first.changes)+told.Overflow)
		assert.False(t, run().isNews)

		all = append(all, failure(length))
		assert.True(t, run().isNews, "one more is at least counted")

		elsewhere := checks.Object{Kind: checks.Deployment, Namespace: "zoo", Name: strings.Repeat("z", length)}
		all = append(all, found(elsewhere, "", "failed/RolloutFailed"), found(policy, "a", "drifted/EmptyBundle"))
		assert.Equal(t, "1 failed, 1 drifted", count(run()))
		assert.False(t, run().isNews)
	}
}

func TestNamespacesTakeTurnsInAMessage(t *testing.T) {
	zoo := checks.Object{Kind: checks.Deployment, Namespace: "zoo", Name: "last"}
	current := newReport(findings(
		found(deployment("a"), "", "failed/Halted"), found(deployment("b"), "", "failed/Halted"),
		found(zoo, "", "failed/Halted"), found(policy, "", "drifted/EmptyBundle"),
	))
	var names []string
	for _, c := range byDefault.compare(record{}, current, nil).changes {
		names = append(names, c.Object.Name)
	}
	assert.Equal(t, []string{"policy", "a", "last", "b"}, names)
}

// A reader who applies each message to what it knew must end up knowing exactly the faults of the last report.
func TestMessagesAddUpToTheStateWhicheverAreLost(t *testing.T) {
	wanted := []string{"failed/Halted", "failed/RolloutFailed", "drifted/RolloutStuck"}
	verdicts := slices.Concat(wanted, []string{"warning/OnDelete", "fixed/SourceChanged", "ok/Healthy"})
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var told record
		heard := map[string]string{}
		for range 30 {
			var all []checks.Finding
			faults := map[string]string{}
			for _, i := range random.Perm(5)[:random.IntN(6)] {
				name, verdict := fmt.Sprint(i), verdicts[random.IntN(len(verdicts))]
				all = append(all, found(deployment(name), "", verdict))
				if slices.Contains(wanted, verdict) {
					faults[name] = verdict
				}
			}
			diff := byDefault.compare(told, newReport(all), nil)
			if random.IntN(3) == 0 {
				continue // The message is lost.
			}
			for _, change := range diff.changes {
				name, verdict := change.Object.Name, string(change.Status)+"/"+string(change.Reason)
				require.NotEqual(t, heard[name], verdict, "seed %d: it is sent twice", seed)
				delete(heard, name)
				if slices.Contains(wanted, verdict) {
					heard[name] = verdict
				}
			}
			told = diff.next
			require.Equal(t, faults, heard, "seed %d", seed)
		}
	}
}
