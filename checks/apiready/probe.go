package apiready

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/prose"
)

// probePart stands for the probe in findings. No webhook can have this name, which has no dots.
const probePart = "probe"

// send returns the probe's finding, and the webhooks that it proves were called.
func (p Probe) send(
	ctx context.Context, cluster checks.Cluster, finding checks.Finding, h holder.Holder,
) (checks.Finding, []holder.Entry) {
	finding.Part = probePart
	matching, err := p.matching(ctx, cluster, h)
	switch {
	case err != nil:
		return finding.Unobserved(err), nil
	case len(matching) == 0:
		finding = finding.With(checks.Drifted, ReasonProbeInvalid,
			"none of its webhooks is called for the probe's object, so the probe would prove nothing").
			WithHint("give the probe a resource, a namespace and labels that a webhook's rules and selectors match; " +
				"for a CRD, a version that is not the stored one")
		return finding, nil
	}
	reply, err := cluster.DryRunCreate(ctx, p.resource(), p.Object.header.Namespace, p.Object.encoded)
	if err != nil {
		return finding.Unobserved(err), nil
	}
	finding, called := p.judge(finding, matching, reply)
	if finding.Status == checks.Drifted {
		finding.Await = recovery
	}
	return finding, called
}

func (p Probe) creation(version string) holder.Creation {
	return holder.Creation{
		Resource: p.resource().GroupResource(), Version: version,
		Namespace: p.Object.header.Namespace, Labels: p.Object.header.Labels,
	}
}

// mustHaveAnswered reports whether the probe could not have passed without an answer from a matching webhook.
func (p Probe) mustHaveAnswered(e holder.Entry) bool {
	return e.Webhook == nil ||
		e.FailsClosed() && len(e.Webhook.MatchConditions) == 0 && e.Matches(p.creation(p.resource().Version))
}

// matching returns the webhooks that the API server may call for the probe.
func (p Probe) matching(ctx context.Context, cluster checks.Cluster, h holder.Holder) ([]holder.Entry, error) {
	creation := p.creation("")
	if h.Kind == checks.CRD {
		return slices.DeleteFunc(slices.Clone(h.Entries), func(e holder.Entry) bool {
			return creation.Resource.String() != h.Name || e.StoredVersion == p.resource().Version
		}), nil
	}
	var namespace labels.Set
	if creation.Resource == corev1.Resource("namespaces") {
		namespace = labels.Merge(creation.Labels, labels.Set{corev1.LabelMetadataName: p.Object.header.Name})
	}
	if creation.Namespace != "" {
		var err error
		if namespace, err = holder.NamespaceLabels(ctx, cluster, creation.Namespace); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(h.Entries), func(e holder.Entry) bool {
		return !e.Matches(creation) || namespace != nil && !e.SelectsNamespace(namespace)
	}), nil
}

// The API server begins its message with these words, and the webhook's own follow.
// They are anchored, so that neither can be forged by quoting it in the other.
var (
	deniedBy   = regexp.MustCompile(`^admission webhook "([^"]+)" denied the request`)
	callFailed = regexp.MustCompile(`^(?:Internal error occurred: )?` +
		`(?:failed calling webhook "([^"]+)"|conversion webhook for )`)
)

func (p Probe) judge(
	finding checks.Finding, matching []holder.Entry, reply checks.Reply,
) (checks.Finding, []holder.Entry) {
	expect := cmp.Or(p.Expect, Allowed)
	unexpected := func(answer, hint string) (checks.Finding, []holder.Entry) {
		problem := fmt.Sprintf("the probe should be %s, and %s", expect, answer)
		return finding.With(checks.Drifted, ReasonProbeUnexpected, problem).WithHint(hint), nil
	}
	passed := func(by []holder.Entry) (checks.Finding, []holder.Entry) {
		return finding.With(checks.OK, checks.ReasonHealthy, "the probe was "+string(expect)), by
	}
	const hintNotCalled = "a fail-open webhook that cannot be called lets everything pass: " +
		"see the other findings about it, then its log and its policy"

	var status metav1.Status
	// The name is taken, which the API server finds out only after admission has passed.
	exists := reply.Code == http.StatusConflict && json.Unmarshal(reply.Body, &status) == nil &&
		status.Reason == metav1.StatusReasonAlreadyExists
	if reply.Code/100 == 2 || exists {
		finding.Evidence = fmt.Sprintf("a dry run of creating %s passed admission", p.Object.header.Kind)
		switch {
		case expect == Denied:
			return unexpected("was allowed", hintNotCalled)
		case expect == Allowed:
			certain := slices.DeleteFunc(slices.Clone(matching), func(e holder.Entry) bool { return !p.mustHaveAnswered(e) })
			if len(certain) == 0 {
				return finding.With(checks.Warning, checks.ReasonNotSeenLive,
					"the probe was allowed, as it would be if the webhook had not been called").
					WithHint("a webhook that fails open, has matchConditions or names another version " +
						"needs expect: denied or mutated"), nil
			}
			return passed(certain)
		case exists:
			return finding.With(checks.Drifted, ReasonProbeInvalid,
				"an object of the probe's name exists, so the API server does not show what the webhook made of it").
				WithHint("give the probe another name, or a generateName"), nil
		}
		changed, err := mutations(p.Object.encoded, reply.Body, p.Changes)
		switch {
		case err != nil:
			return finding.Unobserved(err), nil
		case len(changed) == 0:
			return unexpected("came back with no change to "+cmp.Or(p.Changes, "any field"), hintNotCalled)
		}
		finding.Evidence += ", which changed " + prose.List(changed)
		// With several backends, the change does not say which of them made it.
		if slices.ContainsFunc(matching, func(e holder.Entry) bool { return !e.SameConnection(matching[0]) }) {
			matching = nil
		}
		return passed(matching)
	}

	message := diagnosis.Message(reply.Body)
	finding.Evidence = fmt.Sprintf("a dry run of creating %s returned %d: %s",
		p.Object.header.Kind, reply.Code, prose.Quote(message))
	if failure := callFailed.FindStringSubmatch(message); failure != nil {
		found := cmp.Or(diagnosis.Of(message), diagnosis.Diagnosis{
			Cause: "the webhook answers with an error", Cure: "read the log of its pods",
		})
		if slices.ContainsFunc(matching, func(e holder.Entry) bool { return e.Part == failure[1] }) {
			finding.CallsFail = checks.FailsClosed
		}
		webhook := cmp.Or(failure[1], "the conversion webhook")
		return finding.With(checks.Drifted, ReasonCallFailed,
			fmt.Sprintf("the API server cannot call %s: %s", webhook, found.Cause)).
			WithHint(found.Cure), nil
	}
	if denial := deniedBy.FindStringSubmatch(message); denial != nil {
		i := slices.IndexFunc(matching, func(e holder.Entry) bool { return e.Part == denial[1] })
		switch {
		case i < 0:
			return finding.With(checks.Drifted, ReasonProbeInvalid,
				"the probe was denied by "+denial[1]+", which belongs to another configuration").
				WithHint("choose an object that the cluster's other webhooks allow"), nil
		case expect == Denied:
			return passed(matching[i : i+1])
		}
		return unexpected("was denied by "+denial[1],
			"change the object to one that the webhook allows, or set expect: denied")
	}
	if reply.Code >= http.StatusInternalServerError {
		return finding.Unobserved(fmt.Errorf("the API server failed the probe with %d", reply.Code)), nil
	}
	return finding.With(checks.Drifted, ReasonProbeInvalid, "the API server refused the probe itself, and no webhook did").
		WithHint("correct the probe's resource or object; kubectl create --dry-run=server gives the same answer"), nil
}
