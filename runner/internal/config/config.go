// Package config reads driftmend's config, strictly, and turns it into checks.
package config

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apiready"
	"github.com/driftmend/driftmend/checks/cabundle"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/fallback"
	"github.com/driftmend/driftmend/checks/revision"
	"github.com/driftmend/driftmend/checks/sidecar"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/notify"
)

// Kind is the kind of a config file.
const Kind = "Config"

// Config is a config file. All of it is optional.
type Config struct {
	// APIVersion is driftmend.io/v1.
	APIVersion string `json:"apiVersion,omitempty"`
	// Kind is Config.
	Kind string `json:"kind,omitempty"`
	// Namespaces bounds the search for workloads and unlisted bundles. Empty means all.
	Namespaces []Namespace `json:"namespaces,omitempty"`
	// NamespaceSelector narrows that search to the namespaces with these labels, such as team,env!=test.
	NamespaceSelector sidecar.Selector `json:"namespaceSelector,omitempty"`
	// ExcludeNamespaces leaves namespaces out of that search. In a name, * stands for any text, as in kube-*.
	ExcludeNamespaces []NamespacePattern `json:"excludeNamespaces,omitempty"`
	// Audit also judges, and never writes, the bundles that are not listed.
	Audit bool `json:"audit,omitempty"`
	// Presets expand to ordinary config.
	Presets []Preset `json:"presets,omitempty"`
	// CABundles lists the bundles that may be repaired.
	CABundles []cabundle.Bundle `json:"caBundles,omitempty"`
	// APIs lists the aggregated APIs that must answer.
	APIs []apiready.API `json:"apis,omitempty"`
	// Webhooks lists the admission and conversion webhooks that must answer.
	Webhooks []apiready.Webhook `json:"webhooks,omitempty"`
	// Sidecars lists the sidecars that must be present and have their config.
	Sidecars []sidecar.Sidecar `json:"sidecars,omitempty"`
	// Revisions rolls workloads when their Secrets or ConfigMaps change.
	Revisions Revisions `json:"revisions,omitempty"`
	// Restarts limits rollouts and evictions, whichever check wants them.
	Restarts runner.RestartPolicy `json:"restarts,omitempty"`
	// Compat honours other tools' annotations, to replace those tools.
	Compat Compat `json:"compat,omitempty"`
	// Notify lists the chats and endpoints that fix tells of changes.
	Notify []notify.Destination `json:"notify,omitempty"`
}

// Revisions configures the revision check.
type Revisions struct {
	// Enabled set to false also drops the check's RBAC, which is wide.
	Enabled bool `json:"enabled,omitempty"`
	// Selector also opts in workloads with these labels. Empty selects none.
	Selector revision.Selector `json:"selector,omitempty"`
	// PodSelector also opts in pods with these labels, whatever controls them. If that is an operator,
	// they are restarted by eviction.
	PodSelector revision.Selector `json:"podSelector,omitempty"`
	// Track is content, or resourceVersion to roll on any write to a source.
	Track revision.Track `json:"track,omitempty"`
}

// Compat lists the tools whose annotations are honoured.
type Compat struct {
	// Reloader honours Stakater Reloader's annotations.
	Reloader bool `json:"reloader,omitempty"`
	// ReloaderAutoAll also opts in every workload that Reloader's annotations do not opt out,
	// as its --auto-reload-all does.
	ReloaderAutoAll bool `json:"reloaderAutoAll,omitempty"`
	// Wave honours Wave's annotations.
	Wave bool `json:"wave,omitempty"`
	// CertManager honours cert-manager's CA injection annotations.
	CertManager bool `json:"certManager,omitempty"`
}

// Namespace is the name of a namespace.
type Namespace string

// UnmarshalText checks the name.
func (n *Namespace) UnmarshalText(text []byte) error {
	*n = Namespace(text)
	return conf.ValidateNamespace(string(text))
}

// NamespacePattern is the name of a namespace, in which * stands for any text.
type NamespacePattern string

// UnmarshalText checks that some name could match.
func (p *NamespacePattern) UnmarshalText(text []byte) error {
	*p = NamespacePattern(text)
	if conf.ValidateNamespace(strings.ReplaceAll(string(text), "*", "x")) != nil {
		return fmt.Errorf("%.80q matches no namespace: "+
			"use at most 63 lower-case letters, digits and '-', and * for any text", text)
	}
	return nil
}

// Default returns the config that holds where a file says nothing.
func Default() Config {
	return Config{
		Audit:     true,
		Revisions: Revisions{Enabled: true, Track: revision.TrackContent},
		Restarts:  runner.DefaultRestartPolicy(),
	}
}

// Validate implements conf.Validator.
func (c Config) Validate() (problems []conf.Problem) {
	if c.APIVersion != "" && c.APIVersion != runner.APIVersion {
		message := fmt.Sprintf("%q is not %s", c.APIVersion, runner.APIVersion)
		problems = append(problems, conf.Problem{Key: "apiVersion", Message: message})
	}
	if c.Kind != "" && !strings.EqualFold(c.Kind, Kind) {
		problems = append(problems, conf.Problem{Key: "kind", Message: fmt.Sprintf("%q is not %s", c.Kind, Kind)})
	}
	if len(c.ExcludeNamespaces) > 0 && len(c.Scope(nil).Searched()) == 0 {
		const message = "it leaves none of those under namespaces"
		problems = append(problems, conf.Problem{Key: "excludeNamespaces", Message: message})
	}
	for _, fault := range cabundle.ValidateIssuing(c.CABundles, c.Restarts.Settle+c.Restarts.Deadline) {
		problems = append(problems, conf.Problem{Key: "caBundles", Message: fault})
	}
	for _, fault := range notify.ValidateAll(c.Notify) {
		problems = append(problems, conf.Problem{Key: "notify", Message: fault})
	}
	return problems
}

// Scope returns the namespaces to work in, narrowed to only unless that is empty.
func (c Config) Scope(only []string) checks.Scope {
	scope := checks.Scope{Only: only, Selector: string(c.NamespaceSelector)}
	if c.Revisions.Enabled {
		scope.Pods = c.Revisions.PodSelector.String()
	}
	for _, pattern := range c.ExcludeNamespaces {
		scope.Exclude = append(scope.Exclude, string(pattern))
	}
	for _, namespace := range c.Namespaces {
		scope.Namespaces = append(scope.Namespaces, string(namespace))
	}
	return scope
}

// Invocation is what the command line adds to the config.
type Invocation struct {
	StateNamespace string
	// OwnNamespace is where driftmend's pod runs. Outside a cluster the state namespace stands in for it.
	OwnNamespace string
	// StrictAudit is set for a check with no config, and Thorough for any check but a hook's.
	StrictAudit, Thorough bool
	RollSuspects          bool
}

// CheckNames returns the name of every check.
func CheckNames() (names []string) {
	for _, check := range Default().Checks(Invocation{}) {
		names = append(names, check.Name())
	}
	return names
}

// Checks returns the checks that the config enables. A new check is listed here.
func (c Config) Checks(in Invocation) []checks.Check {
	var probed []conf.HolderRef
	for _, webhook := range c.Webhooks {
		if webhook.Probe != nil {
			probed = append(probed, webhook.Target)
		}
	}
	all := []checks.Check{
		cabundle.New(cabundle.Options{
			Bundles: c.CABundles, Audit: c.Audit, StrictAudit: in.StrictAudit, Thorough: in.Thorough,
			CertManager: c.Compat.CertManager, OwnNamespace: cmp.Or(in.OwnNamespace, in.StateNamespace), Probed: probed,
		}),
		apiready.NewWithWebhooks(c.APIs, c.Webhooks),
		sidecar.New(c.Sidecars),
	}
	if c.Revisions.Enabled {
		all = append(all, revision.New(revision.Options{
			Selector: c.Revisions.Selector, Track: c.Revisions.Track, Reloader: c.Compat.Reloader, Wave: c.Compat.Wave,
			ReloaderAutoAll: c.Compat.ReloaderAutoAll, RollSuspects: in.RollSuspects, Deadline: c.Restarts.Deadline,
			InPlace: sidecar.Entries(c.Sidecars), CountUntracked: in.StrictAudit,
			Fallback: fallback.Options{
				Enabled: c.Restarts.Fallback, StateNamespace: in.StateNamespace, Probation: c.Restarts.Probation,
			},
		}))
	}
	return all
}
