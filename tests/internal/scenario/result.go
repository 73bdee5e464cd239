package scenario

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
)

// Result is what a run of driftmend said and did.
type Result struct {
	// ExitCode is -1 after death by a signal.
	ExitCode       int
	Stdout, Stderr string
	Duration       time.Duration
	// Report is empty unless the output was JSON.
	Report Report
	// Requests is the run as the API server's audit log has it.
	Requests audit.Events
	// Writes are those Requests that tried to change an object, the ledger and
	// Events included.
	Writes audit.Events
	// Repairs are the Writes less the ledger, the Lease, Events and Conflicts.
	Repairs audit.Events
	// Conflicts are the repairs that lost a race. Their number is up to chance,
	// unless no controller writes the object.
	Conflicts audit.Events

	t *testing.T
}

// Report is driftmend's JSON output. It is declared here rather than imported,
// so that a change to the public format breaks the tests.
type Report struct {
	APIVersion string         `json:"apiVersion"`
	Kind       string         `json:"kind"`
	Summary    map[string]int `json:"summary"`
	Findings   []Finding      `json:"findings"`
}

// Finding is one entry of a Report.
type Finding struct {
	Check    string    `json:"check"`
	Status   string    `json:"status"`
	Reason   string    `json:"reason"`
	Object   ObjectRef `json:"object"`
	Part     string    `json:"part"`
	Message  string    `json:"message"`
	Evidence string    `json:"evidence"`
	Hint     string    `json:"hint"`
	Diff     []string  `json:"diff"`
}

// Verdict reads like "fixed/EmptyBundle".
func (f Finding) Verdict() string { return f.Status + "/" + f.Reason }

// ObjectRef is what a Finding is about.
type ObjectRef struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Findings returns what a check found about an object that the test created.
func (r Result) Findings(check string, object objects.Object) []Finding {
	want := ObjectRef{
		Kind: object.GetObjectKind().GroupVersionKind().Kind, Namespace: object.GetNamespace(), Name: object.GetName(),
	}
	return slices.DeleteFunc(slices.Clone(r.Report.Findings), func(f Finding) bool {
		return f.Check != check || f.Object != want
	})
}

// Finding returns the one finding of a check about an object.
func (r Result) Finding(check string, object objects.Object) Finding {
	r.t.Helper()
	findings := r.Findings(check, object)
	require.Len(r.t, findings, 1, "%s findings about %s", check, object.GetName())
	return findings[0]
}

// Expect asserts the verdict of the one finding of a check about an object, and
// returns the finding.
func (r Result) Expect(check string, object objects.Object, verdict string) Finding {
	r.t.Helper()
	finding := r.Finding(check, object)
	assert.Equal(r.t, verdict, finding.Verdict(), "%s of %s: %s", check, object.GetName(), finding.Message)
	return finding
}

// Exits asserts the exit code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	assert.Equal(r.t, code, r.ExitCode, "exit code")
	return r
}

// WritesNothing asserts that the run did not even write its ledger.
func (r Result) WritesNothing() Result {
	r.t.Helper()
	assert.Empty(r.t, r.Writes.Strings(), "writes")
	return r
}

// RepairsNothing asserts that the run wrote at most its own state and Events.
func (r Result) RepairsNothing() Result {
	r.t.Helper()
	assert.Empty(r.t, slices.Concat(r.Repairs, r.Conflicts).Strings(), "repairs")
	return r
}

// Landed returns the Repairs that the API server accepted.
func (r Result) Landed() audit.Events { return r.Repairs.Landed() }

// ownObject matches the path of a shard of the ledger, a redirect or a last good copy.
var ownObject = regexp.MustCompile(`/secrets/driftmend-(ledger|redirect)-|-last-good$`)

// holdToPromises checks what must be true of any run, whatever the test is about.
func (r Result) holdToPromises(watches bool) {
	r.t.Helper()
	assert.NotContains(r.t, r.Stderr, "WARNING: DATA RACE")
	for _, e := range r.Requests {
		path, _, _ := strings.Cut(e.URI, "?")
		if e.Verb != "delete" || !ownObject.MatchString(path) {
			assert.NotContains(r.t, []string{"update", "delete", "deletecollection"}, e.Verb,
				"but for its own objects, driftmend only creates and patches: %s", e)
		}
		assert.True(r.t, watches || e.Verb != "watch", "only --watch watches: %s", e)
		assert.NotContains(r.t, []string{"/api", "/apis"}, path, "driftmend never asks discovery")
		assert.True(r.t, strings.HasPrefix(e.UserAgent, "driftmend"), "User-Agent of %s", e)
		// A watch begins with a list of one item.
		if e.Verb == "list" && e.Resource == "secrets" && (!watches || !strings.Contains(e.URI+"&", "limit=1&")) {
			assert.Contains(r.t, e.URI, "labelSelector=driftmend.io%2Fledger", "driftmend lists no Secret but its ledger")
		}
		// The log has no body for a patch that was forbidden, or cut off on its way.
		if e.Verb == "patch" && (len(e.Body) > 0 || e.Code/100 == 2) {
			assert.Contains(r.t, string(e.Body), "resourceVersion", "the guard of %s", e)
			assert.Contains(r.t, e.URI, "fieldManager=driftmend", "the field manager of %s", e)
		}
	}
}

// PartFinding returns the one finding of a check about a pod or a webhook entry
// of an object.
func (r Result) PartFinding(check string, object objects.Object, part string) Finding {
	r.t.Helper()
	findings := slices.DeleteFunc(r.Findings(check, object), func(f Finding) bool { return f.Part != part })
	require.Len(r.t, findings, 1, "%s findings about %s of %s", check, part, object.GetName())
	return findings[0]
}

// lastReport allows for --schedule, which prints a report per run.
func lastReport(stdout string) (Report, error) {
	var report Report
	for decoder := json.NewDecoder(strings.NewReader(stdout)); decoder.More(); {
		report = Report{}
		if err := decoder.Decode(&report); err != nil {
			return Report{}, err
		}
	}
	return report, nil
}
