package runner

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apiready"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
)

// failedCall is how the API server says which webhook it could not call.
var failedCall = regexp.MustCompile(`failed calling webhook "([^"]+)"`)

// adviseOnRefusals finds each repair that a broken webhook keeps out, which may be the repair of that
// very webhook, and says how to get past. Only a whole report knows which configuration holds it.
func adviseOnRefusals(findings []checks.Finding) {
	broken := slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool {
		return f.CallsFail != checks.FailsClosed || f.Part == ""
	})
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
		curesWebhook := slices.Contains(webhook.DependsOn, finding.Object) || webhook.Object == finding.Object ||
			share(checks.Secret, webhook, finding)
		if !curesWebhook {
			hint := "first mend " + webhook.Object.String() + ", whose broken webhook refuses this"
			findings[i].Hint = prose.Clauses(hint, finding.Hint)
			continue
		}
		// Any other webhook that is down for the same cause may be the next to refuse.
		alike := slices.DeleteFunc(slices.Clone(broken), func(f checks.Finding) bool {
			return !share(checks.Secret, f, webhook) && !share(checks.Service, f, webhook)
		})
		findings[i].Hint = fmt.Sprintf("the webhook refuses its own cure. "+
			"Have it fail open, which suspends its policy: %s ; run driftmend fix again; and undo that: %s",
			setFailurePolicy(alike, admissionv1.Ignore), setFailurePolicy(alike, admissionv1.Fail))
	}
}

// setFailurePolicy returns one command for each configuration that the webhooks are in.
func setFailurePolicy(webhooks []checks.Finding, policy admissionv1.FailurePolicyType) string {
	changes := map[checks.Object][]kubectl.WebhookChange{}
	for _, f := range webhooks {
		change := kubectl.WebhookChange{Name: f.Part, FailurePolicy: policy}
		if !slices.Contains(changes[f.Object], change) {
			changes[f.Object] = append(changes[f.Object], change)
		}
	}
	var commands []string
	for _, configuration := range slices.SortedFunc(maps.Keys(changes), checks.Object.Compare) {
		commands = append(commands, kubectl.PatchWebhooks(configuration, changes[configuration]...))
	}
	return strings.Join(commands, " && ")
}

// share reports whether two findings rest on one object of a kind.
func share(kind checks.Kind, a, b checks.Finding) bool {
	return slices.ContainsFunc(a.DependsOn, func(object checks.Object) bool {
		return object.Kind == kind && slices.Contains(b.DependsOn, object)
	})
}
