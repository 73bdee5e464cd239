package cabundle

import (
	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// Options configures the check.
type Options struct {
	// Bundles may be repaired.
	Bundles []Bundle
	// Audit also judges, and never writes, the bundles that are not listed.
	Audit bool
	// StrictAudit reports the audit's faults as drift, and not as warnings.
	StrictAudit bool
	// Thorough is set for driftmend check, unless that runs as a hook. A broken webhook that fails
	// closed is then drift, listed or not, and the audit also asks each webhook about its path.
	Thorough bool
	// CertManager also repairs holders that carry cert-manager's injection annotations.
	CertManager bool
	// OwnNamespace is where driftmend's pod runs. The audit warns of webhooks
	// that could keep it from starting there.
	OwnNamespace string
	// Probed are the webhooks that api-ready calls for real. If one insists on a
	// client certificate, that call shows whether the API server has one.
	Probed []conf.HolderRef
}

// Bundle is a caBundle that may be repaired, and the source of its trust.
type Bundle struct {
	// Target holds the caBundle: apiservice/NAME, mutatingwebhookconfiguration/NAME,
	// validatingwebhookconfiguration/NAME or crd/NAME.
	Target conf.HolderRef `json:"target"`
	// Secret is the serving Secret, as NAMESPACE/NAME.
	Secret *conf.SecretRef `json:"secret,omitempty"`
	// Key holds the CA, in ca or else in the Secret. By default it is whichever key verifies the leaf.
	Key string `json:"key,omitempty"`
	// ServedBy trusts whatever the pods of NAMESPACE/KIND/NAME serve, in place of a Secret.
	ServedBy *conf.WorkloadRef `json:"servedBy,omitempty"`
	// RestartStale rolls pods that still serve an older certificate than the Secret's.
	RestartStale bool `json:"restartStale,omitempty"`
	// Optional skips an absent target or source, as on a first install.
	Optional bool `json:"optional,omitempty"`
	// CA holds the CA where the serving Secret does not: NAMESPACE/secret/NAME or NAMESPACE/configmap/NAME.
	CA *conf.CARef `json:"ca,omitempty"`
	// Issue has driftmend make the Secret's certificate, and renew it.
	Issue *Issue `json:"issue,omitempty"`
}

// Validate implements conf.Validator.
func (b Bundle) Validate() (problems []conf.Problem) {
	switch {
	case b.Secret == nil && b.ServedBy == nil && b.CA == nil:
		return []conf.Problem{{Message: "needs a source of trust: secret or servedBy, or ca alone"}}
	case b.Secret != nil && b.ServedBy != nil:
		return []conf.Problem{{Key: "servedBy", Message: "cannot stand beside secret: choose one source of trust"}}
	case b.CA != nil && b.ServedBy != nil:
		return []conf.Problem{{Key: "ca", Message: "cannot stand beside servedBy: choose one source of trust"}}
	}
	if b.ServedBy != nil && b.Key != "" {
		problems = append(problems, conf.Problem{Key: "key", Message: "needs a secret"})
	}
	if b.Secret == nil && b.Issue != nil {
		problems = append(problems, conf.Problem{Key: "issue", Message: "needs a secret to write the certificate to"})
	}
	if b.Secret == nil && b.RestartStale {
		problems = append(problems, conf.Problem{
			Key: "restartStale", Message: "needs a secret: with no leaf to compare with, no pod is stale",
		})
	}
	return problems
}

// source returns the object that stands for the entry: the one nearest to the backend.
func (b Bundle) source() checks.Object {
	switch {
	case b.Secret != nil:
		return checks.Object(*b.Secret)
	case b.ServedBy != nil:
		return checks.Object(*b.ServedBy)
	}
	return checks.Object(*b.CA)
}

// caSource returns the object that the anchors come from.
func (b Bundle) caSource() checks.Object {
	if b.CA != nil {
		return checks.Object(*b.CA)
	}
	return b.source()
}

func (b Bundle) namespace() string { return b.source().Namespace }

// onlyCA reports whether the entry says nothing of where its backend runs.
func (b Bundle) onlyCA() bool { return b.Secret == nil && b.ServedBy == nil }

// mayBeIn reports whether the entry's source lies in scope, or its Service could.
func (b Bundle) mayBeIn(scope checks.Scope) bool { return scope.Allows(b.namespace()) || b.onlyCA() }
