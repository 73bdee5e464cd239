// Package fallback keeps a copy of a source's last good content, and has new pods get that while the source is halted.
// The check revision tells it which workloads use a source, and how they fare. Its rules:
//
//  1. Content is copied once every user runs on it, and has stayed well for the probation.
//  2. A redirect exists while the source's present content is halted, and the copy has other content.
//  3. A copy is made before its redirect. It is deleted after that, and only if no pod names it. Each
//     observation asks for one of these writes, so a kill at any point leaves no pod without its copy.
//
// The chart's admission policy does the redirecting, and reads the redirects as its parameters.
package fallback

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

// The reasons of findings about a source that has asked for a fallback.
const (
	ReasonCopyDue      checks.Reason = "CopyDue"
	ReasonFallingBack  checks.Reason = "FallingBack"
	ReasonFallbackOver checks.Reason = "FallbackOver"
	ReasonNotProtected checks.Reason = "NotProtected"
	ReasonNoPolicy     checks.Reason = "NoAdmissionPolicy"
)

// Options configures the fallback.
type Options struct {
	// Enabled is restarts.fallback. A run without it still ends a redirect that has outlived its halt.
	Enabled bool
	// StateNamespace holds the redirects.
	StateNamespace string
	// Probation is how long users must stay well on some content before that is copied.
	Probation time.Duration
}

// AddNeeds adds the permissions for the copies in one namespace. Those for the ledger cover the redirects.
func (o Options) AddNeeds(needs *checks.Needs, namespace string) {
	if !o.Enabled {
		return
	}
	needs.List(metav1.NamespaceAll, checks.PolicyBinding)
	for _, kind := range []checks.Kind{checks.Secret, checks.ConfigMap} {
		for _, verb := range []string{"create", "patch", "delete"} {
			needs.Write(verb, checks.Object{Kind: kind, Namespace: namespace})
		}
	}
}

// Source is what is known of one Secret or ConfigMap.
type Source struct {
	checks.Object
	UID               types.UID
	Exists, Immutable bool
	// Wanted is set if it or its Namespace asks for a fallback.
	Wanted bool
	Copy   Copy
	// Changed is when its content last changed, and Standing what restarts have shown of that content.
	Changed  time.Time
	Standing checks.Standing
	Users    []User
}

// User is a tracked workload that uses a source.
type User struct {
	Workload checks.Object
	// Needs holds the keys without which its pods cannot start.
	Needs []string
	// Doubt, unless empty, says why it does not vouch for the present content, as the rest of a sentence about it.
	Doubt string
	// ReadySince is since when a pod has been ready on that content. It is zero if the workload has no pods.
	ReadySince time.Time
}

// An Observer reads what the sources of one observation share, at most once. It is safe for concurrent use.
type Observer struct {
	Options
	cluster checks.Cluster
	// Redirects returns those in force, by source.
	Redirects func() (map[checks.Object]Redirect, error)
	policy    func() (installed bool, err error)
}

// NewObserver returns one that has read nothing yet.
func NewObserver(ctx context.Context, cluster checks.Cluster, options Options) *Observer {
	o := &Observer{Options: options, cluster: cluster}
	o.Redirects = sync.OnceValues(func() (map[checks.Object]Redirect, error) { return o.readRedirects(ctx) })
	o.policy = sync.OnceValues(func() (bool, error) { return o.findPolicy(ctx) })
	return o
}
