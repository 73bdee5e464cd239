package rbac

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Engine holds the settings that decide which permissions the engine itself uses.
type Engine struct {
	// StateNamespace holds the ledger and the Lease.
	StateNamespace string
	// Events is set if a run records Events.
	Events bool
}

// AddNeeds adds what the engine needs to act on checks that have these needs.
func (e Engine) AddNeeds(needs *checks.Needs) {
	if e.Events {
		addEventNeeds(needs)
	}
	if needs.Restarts {
		addLedgerNeeds(needs, e.StateNamespace)
	}
}

// addEventNeeds allows Events wherever a finding's object can be.
func addEventNeeds(needs *checks.Needs) {
	for _, access := range slices.Clone(needs.Access) {
		kind := access.Object.Kind
		// Of the checks that list holders, only the audit reports on what it finds, and only it lists this kind.
		reported := access.Verb != "list" || kind == checks.ValidatingWebhooks
		switch {
		case slices.Contains(checks.WorkloadKinds(), kind):
			needs.Write("create", access.Object.Sibling(checks.Event, ""))
		case slices.Contains(checks.HolderKinds(), kind) && reported:
			// The API accepts Events about cluster-scoped objects only in default.
			needs.Write("create", checks.Object{Kind: checks.Event, Namespace: metav1.NamespaceDefault})
		}
	}
}

// addLedgerNeeds allows keeping the ledger and holding the Lease.
func addLedgerNeeds(needs *checks.Needs, namespace string) {
	secrets := checks.Object{Kind: checks.Secret, Namespace: namespace}
	lease := secrets.Sibling(checks.Lease, ledger.LeaseName)
	needs.Read(checks.NamespaceObject(namespace))
	needs.List(namespace, checks.Secret)
	// An installation's limits hold for every run that shares its ledger.
	needs.Write("list", secrets.Sibling(checks.CronJob, ""))
	needs.Write("list", secrets.Sibling(checks.Deployment, ""))
	needs.Write("create", secrets)
	needs.Write("patch", secrets)
	needs.Write("delete", secrets)
	needs.Write("create", lease.Sibling(checks.Lease, ""))
	needs.Write("get", lease)
	needs.Write("patch", lease)
}
