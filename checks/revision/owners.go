package revision

import (
	"context"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

// readOwners finds the workloads that are known only by their selected pods.
func (o *observer) readOwners(ctx context.Context, namespace string, each func(foundWorkload)) error {
	selected, err := o.snapshot.Selected(ctx, namespace)
	if selected.Count > 0 || err != nil {
		o.maySelectPods.Store(true)
	}
	for _, owner := range selected.Owners {
		if o.env.Scope.Wants(owner.Object) {
			each(summarised(owner))
		}
	}
	for owner, refusal := range selected.Refused {
		if found := summarised(apps.OwnerWithoutPods(owner, "")); o.env.Scope.Wants(owner) {
			found.err = refusal
			each(found)
		}
	}
	return err
}

// unowned returns a finding for each namespace with selected pods that are never evicted.
func (o *observer) unowned(ctx context.Context, s search) (findings []checks.Finding) {
	if o.env.Scope.Focus != nil {
		return nil
	}
	// The search has read them, and has reported any error.
	selected, _ := o.snapshot.Selected(ctx, s.namespace)
	for namespace, pods := range selected.Unowned {
		if o.env.Scope.Searches(namespace) {
			finding := checks.Finding{Object: checks.Object{Kind: checks.Pod, Namespace: namespace}, Part: "podSelector"}
			message := "these run to their end or have no controller, so they are never evicted: " + prose.List(pods)
			findings = append(findings, finding.With(checks.Skipped, checks.ReasonNotApplicable, message))
		}
	}
	return findings
}

// nothingSelected warns of a selector that is most likely misspelt. A run that is narrowed cannot tell.
func (o *observer) nothingSelected() []checks.Finding {
	scope := o.env.Scope
	if scope.Pods == "" || o.maySelectPods.Load() || len(scope.Only) > 0 {
		return nil
	}
	finding := checks.Finding{Object: checks.Object{Kind: checks.Pod}, Part: "podSelector"}
	return []checks.Finding{
		finding.With(checks.Warning, ReasonNothingSelected, "revisions.podSelector matches no pod").
			WithHint("compare it with the pods' labels: kubectl get pods -A -l '" + scope.Pods + "'"),
	}
}

// mayHaveUnseenUsers reports whether a source is used by an owner that this run does not look for.
func (o *observer) mayHaveUnseenUsers(record sourceRecord) bool {
	return record.OfOwner && o.env.Scope.Pods == ""
}
