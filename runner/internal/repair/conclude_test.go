package repair

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

func TestConclude(t *testing.T) {
	start := time.Date(2030, time.March, 4, 10, 0, 0, 0, time.UTC)
	var (
		patch   = checks.Repair{Name: "patch", Action: checks.Patch{Value: "right"}}
		touch   = checks.Repair{Name: "touch", Action: checks.Touch{}}
		roll    = checks.Repair{Name: "roll", Action: gate.Request{AsRead: &apps.Workload{}}}
		refused = &checks.RequestError{Err: apierrors.NewBadRequest("no")}

		healthy  = checks.Finding{Status: checks.OK, Reason: checks.ReasonHealthy}
		advisory = checks.Finding{Status: checks.Warning, Reason: "ExpiresSoon", Advice: checks.Advice{Advisory: true}}
		doubt    = checks.Finding{Status: checks.Warning, Reason: "Doubt"}
		outage   = checks.Finding{Status: checks.Warning, Reason: "NoEndpoints", Advice: checks.Advice{Outage: true}}
		unseen   = checks.Finding{Status: checks.Unknown, Reason: checks.ReasonTimeout}
		rolling  = &gate.Decision{Status: checks.Pending, Reason: gate.ReasonRollingOut}
		halted   = &gate.Decision{Status: checks.Failed, Reason: gate.ReasonHalted}
	)
	wrong := func(repairs ...checks.Repair) checks.Finding {
		return checks.Finding{Status: checks.Drifted, Reason: "Wrong", Repairs: repairs}
	}
	for name, test := range map[string]struct {
		found checks.Finding
		// tries holds the answer to each try of the first repair. then is what was seen after each.
		tries []error
		then  *checks.Finding
		// elapsed is the time from the last try to the last observation.
		elapsed time.Duration
		dryRun  *dryRun
		Circumstances
		want string
	}{
		"healthy": {found: healthy, want: "ok/Healthy"},
		"healthy before our own roll": {
			found: healthy, Circumstances: Circumstances{Overtaken: true},
			want: "unknown/NotVerified",
		},
		"not tried": {found: wrong(patch), want: "drifted/Wrong"},
		"an outage": {found: outage, want: "warning/NoEndpoints"},
		"an outage under driftmend wait": {
			found: outage, Circumstances: Circumstances{OutagesAreDrift: true},
			want: "drifted/NoEndpoints",
		},
		"a dry run":                   {found: wrong(patch), dryRun: &dryRun{}, want: "drifted/Wrong"},
		"a dry run that is refused":   {found: wrong(patch), dryRun: &dryRun{err: refused}, want: "failed/RepairRejected"},
		"written, and not seen again": {found: wrong(patch), tries: []error{nil}, want: "unknown/NotVerified"},
		"cured":                       {found: wrong(patch), tries: []error{nil}, then: &healthy, want: "fixed/Wrong"},
		"cured, with the reply lost":  {found: wrong(patch), tries: []error{io.EOF}, then: &healthy, want: "fixed/Wrong"},
		"cured by someone else":       {found: wrong(patch), tries: []error{refused}, then: &healthy, want: "ok/Healthy"},
		"cured, with other news":      {found: wrong(patch), tries: []error{nil}, then: &advisory, want: "fixed/Wrong"},
		"written, and in doubt":       {found: wrong(patch), tries: []error{nil}, then: &doubt, want: "warning/Doubt"},
		"written, and out of sight":   {found: wrong(patch), tries: []error{nil}, then: &unseen, want: "unknown/Timeout"},
		"refused": {
			found: wrong(patch), tries: []error{refused}, then: new(wrong(patch)),
			want: "failed/RepairRejected",
		},
		"undone each time": {
			found: wrong(patch), tries: []error{nil, nil, nil}, then: new(wrong(patch)),
			want: "failed/Reverted",
		},
		"yet to take effect": {
			found: wrong(touch), tries: []error{nil}, then: new(wrong(touch)),
			want: "pending/Verifying",
		},
		"without effect": {
			found: wrong(touch), tries: []error{nil}, then: new(wrong(touch)), elapsed: time.Minute,
			want: "failed/RepairFailed",
		},
		"with a step left": {
			found: wrong(touch, roll), tries: []error{nil}, then: new(wrong(touch, roll)), elapsed: time.Minute,
			want: "drifted/Wrong",
		},
		"rolling": {
			found: wrong(roll), tries: []error{nil}, then: &healthy, Circumstances: Circumstances{Decision: rolling},
			want: "pending/RollingOut",
		},
		"rolling, and out of sight": {
			found: wrong(roll), tries: []error{nil}, then: &unseen, Circumstances: Circumstances{Decision: rolling},
			want: "unknown/Timeout",
		},
		"halted, and out of sight": {
			found: unseen, Circumstances: Circumstances{Decision: halted},
			want: "failed/Halted",
		},
		"with no ledger": {
			found: wrong(roll), Circumstances: Circumstances{LedgerErr: io.EOF, Decision: rolling},
			want: "unknown/LedgerUnavailable",
		},
		"halted, with no ledger either": {
			found: wrong(roll), Circumstances: Circumstances{LedgerErr: io.EOF, Decision: halted},
			want: "failed/Halted",
		},
	} {
		p := New(&Limits{Timeout: time.Hour, Deadline: start.Add(time.Hour)})
		p.dryRun = test.dryRun
		p.Observe(test.found, start)
		for _, err := range test.tries {
			p.Record(test.found.Repairs[0], err, start)
			if test.then != nil {
				p.Observe(*test.then, start.Add(test.elapsed))
			}
		}
		final := p.Conclude(test.Circumstances)
		assert.Equal(t, test.want, string(final.Status)+"/"+string(final.Reason), name)
	}
}

func TestAFaultThatFollowsAnUnreportedRepairIsReportedUnderItsOwnReason(t *testing.T) {
	p, now := New(&Limits{Timeout: time.Hour}), time.Now()
	for _, reason := range []checks.Reason{"First", "Second"} {
		repair := checks.Repair{Name: string(reason), Action: checks.Touch{}}
		p.Observe(checks.Finding{Status: checks.Drifted, Reason: reason, Repairs: []checks.Repair{repair}}, now)
		p.Record(repair, nil, now)
		now = now.Add(time.Second)
		p.Observe(checks.Finding{Status: checks.OK, Reason: checks.ReasonHealthy}, now)
	}

	finding := p.Conclude(Circumstances{Interim: true})

	assert.Equal(t, checks.Fixed, finding.Status)
	assert.EqualValues(t, "Second", finding.Reason)
}
