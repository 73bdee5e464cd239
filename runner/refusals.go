package runner

import (
	"fmt"
	"regexp"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apiready"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// failedCall is how the API server says which webhook it could not call.
var failedCall = regexp.MustCompile(`failed calling webhook "([^"]+)"`)

// adviseOnRefusals finds each repair that a broken webhook keeps out, which may be the repair of that
// very webhook, and says how to get past. Only a whole report knows which configuration holds it.
func adviseOnRefusals(findings []checks.Finding) {
	broken := slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool { return f.CallsFail != checks.FailsClosed || f.Part == "" })
	if len(broken) == 0 {
		return
	}
	for i, finding := range findings {
		named := failedCall.FindStringSubmatch(finding.Message + finding.Evidence)
		if named == nil || finding.Status.Healthy() {
			continue
		}
		n := slices.IndexFunc(broken, func(f checks.Finding) bool { return f.Part == named[1] })
		// A probe that a webhook refuses is no repair.
		if n < 0 || finding.Check == apiready.Name {
			continue
		}
		webhook := broken[n]
		if !slices.Contains(webhook.DependsOn, finding.Object) && webhook.Object != finding.Object && !sharesSource(webhook, finding) {
			findings[i].Hint = repair.Clauses("first mend "+webhook.Object.String()+", whose broken webhook refuses this", finding.Hint)
			continue
		}
		set := func(policy admissionv1.FailurePolicyType) string {
			return checks.WebhookChange{Name: webhook.Part, FailurePolicy: policy}.Command(webhook.Object)
		}
		findings[i].Hint = fmt.Sprintf("the webhook refuses its own cure. Have it fail open, which suspends its policy: %s ; run driftmend fix again; and undo that: %s",
			set(admissionv1.Ignore), set(admissionv1.Fail))
	}
}

// sharesSource reports whether two findings rest on one Secret.
func sharesSource(a, b checks.Finding) bool {
	return slices.ContainsFunc(a.DependsOn, func(object checks.Object) bool {
		return object.Kind == checks.Secret && slices.Contains(b.DependsOn, object)
	})
}
