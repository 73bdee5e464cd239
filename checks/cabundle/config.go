package cabundle

import (
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
)

// Options configures the check.
type Options struct {
	// Bundles may be repaired.
	Bundles []Bundle
	// Audit also judges, and never writes, the bundles that are not listed.
	Audit bool
	// StrictAudit reports the audit's faults as drift, and not as warnings.
	StrictAudit bool
	// CertManager also repairs holders that carry cert-manager's injection annotations.
	CertManager bool
	// OwnNamespace is where driftmend's pod runs. The audit warns of webhooks
	// that could keep it from starting there.
	OwnNamespace string
	// Probed are the webhooks that api-ready calls for real. If one insists on a
	// client certificate, that call shows whether the API server has one.
	Probed []checks.HolderRef
}

// Bundle is a caBundle that may be repaired, and the source of its trust.
type Bundle struct {
	// Target holds the caBundle: apiservice/NAME, mutatingwebhookconfiguration/NAME,
	// validatingwebhookconfiguration/NAME or crd/NAME.
	Target checks.HolderRef `json:"target"`
	// Secret is the serving Secret, as NAMESPACE/NAME.
	Secret *checks.SecretRef `json:"secret,omitempty"`
	// Key holds the CA, in ca or else in the Secret. By default it is whichever key verifies the leaf.
	Key string `json:"key,omitempty"`
	// ServedBy trusts whatever the pods of NAMESPACE/KIND/NAME serve, in place of a Secret.
	ServedBy *checks.WorkloadRef `json:"servedBy,omitempty"`
	// RestartStale rolls pods that still serve an older certificate than the Secret's.
	RestartStale bool `json:"restartStale,omitempty"`
	// Optional skips an absent target or source, as on a first install.
	Optional bool `json:"optional,omitempty"`
	// CA holds the CA where the serving Secret does not: NAMESPACE/secret/NAME or NAMESPACE/configmap/NAME.
	CA *checks.CARef `json:"ca,omitempty"`
}

// Validate implements checks.Validator.
func (b Bundle) Validate() (problems []checks.Problem) {
	switch {
	case b.Secret == nil && b.ServedBy == nil && b.CA == nil:
		return []checks.Problem{{Message: "needs a source of trust: secret or servedBy, or ca alone"}}
	case b.Secret != nil && b.ServedBy != nil:
		return []checks.Problem{{Key: "servedBy", Message: "cannot stand beside secret: choose one source of trust"}}
	case b.CA != nil && b.ServedBy != nil:
		return []checks.Problem{{Key: "ca", Message: "cannot stand beside servedBy: choose one source of trust"}}
	}
	if b.ServedBy != nil && b.Key != "" {
		problems = append(problems, checks.Problem{Key: "key", Message: "needs a secret"})
	}
	if b.Secret == nil && b.RestartStale {
		problems = append(problems, checks.Problem{Key: "restartStale", Message: "needs a secret: with no leaf to compare with, no pod is stale"})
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

func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, bundle := range c.Bundles {
		namespace := bundle.namespace()
		if !scope.Allows(namespace) && !bundle.onlyCA() {
			continue
		}
		needs.Read(checks.Object(bundle.Target))
		needs.Write("patch", checks.Object(bundle.Target))
		needs.Read(bundle.source())
		needs.Read(bundle.caSource())
		// Only the holder knows its Service, which is most often beside the source.
		namespaces := append(slices.Clone(scope.Namespaces), namespace)
		if bundle.onlyCA() {
			namespaces = append(namespaces, scope.Searched()...)
		}
		for _, beside := range namespaces {
			backend.Needs(&needs, beside)
		}
		if bundle.ServedBy != nil {
			needs.Follow(bundle.source())
			needs.Read(checks.Object{Kind: checks.Pod, Namespace: namespace})
		}
		if bundle.RestartStale {
			needs.Read(checks.Object{Kind: checks.Pod, Namespace: namespace})
			needs.Read(checks.Object{Kind: checks.ReplicaSet, Namespace: namespace})
			for _, kind := range checks.WorkloadKinds() {
				needs.Roll(checks.Object{Kind: kind, Namespace: namespace})
			}
		}
	}
	if !c.Audit && !c.CertManager {
		return needs
	}
	needs.List("", checks.HolderKinds()...)
	for _, namespace := range scope.Searched() {
		backend.Needs(&needs, namespace)
		if c.Audit {
			needs.Read(checks.Object{Kind: checks.Pod, Namespace: namespace})
		}
		if c.CertManager {
			needs.Read(checks.Object{Kind: checks.Certificate, Namespace: namespace})
			needs.Read(checks.Object{Kind: checks.Secret, Namespace: namespace})
		}
	}
	if c.Audit {
		needs.Read(checks.Object{Kind: checks.Namespace, Name: c.OwnNamespace})
	}
	if c.CertManager {
		for _, kind := range checks.HolderKinds() {
			needs.Write("patch", checks.Object{Kind: kind})
		}
	}
	return needs
}
