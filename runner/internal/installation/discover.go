package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/config"
)

// Search says which installation a command means, if it was told of none.
type Search struct {
	// Near is where to look if the whole cluster may not be listed. A ledger there goes before others.
	Near string
	// StateNamespace, if set, is where it must keep its ledger.
	StateNamespace string
	// Covers is the namespace that the command is about, if there is one.
	Covers string
	// NeedsConfig is set unless any installation of the right ledger will do.
	NeedsConfig bool
}

// Discover returns the zero Installation if there is none, or none that may be read.
func Discover(ctx context.Context, cluster checks.Cluster, search Search) (Installation, error) {
	all, err := list(ctx, cluster, metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		all, err = list(ctx, cluster, search.Near)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return Installation{}, err
	}
	ledgerOf := func(i Installation) string {
		namespace, _ := i.StateNamespace() // The command reports it, if this one is chosen.
		return namespace
	}
	all = slices.DeleteFunc(all, func(i Installation) bool {
		return search.StateNamespace != "" && ledgerOf(i) != search.StateNamespace
	})
	all = preferring(all, func(i Installation) bool { return i.covers(ctx, cluster, search.Covers) })
	all = preferring(all, func(i Installation) bool { return ledgerOf(i) == search.Near })
	// A team's own release can name that ledger, and cannot be there.
	all = preferring(all, func(i Installation) bool { return i.Object.Namespace == search.Near })
	switch {
	case len(all) == 0:
		return Installation{}, nil
	case len(all) == 1, !search.NeedsConfig &&
		!slices.ContainsFunc(all, func(i Installation) bool { return ledgerOf(i) != ledgerOf(all[0]) }):
		return all[0], nil
	}
	return Installation{}, &Error{Cause: fmt.Sprintf("the cluster has %d installations", len(all)),
		Cure: "choose one of " + refs(all)}
}

// preferring returns those that are wanted or, if none is, all.
func preferring[T any](all []T, isWanted func(T) bool) []T {
	if len(all) < 2 {
		return all
	}
	if wanted := slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !isWanted(one) }); len(wanted) > 0 {
		return wanted
	}
	return all
}

func (i Installation) covers(ctx context.Context, cluster checks.Cluster, namespace string) bool {
	settings, err := i.Settings()
	return err == nil && searches(ctx, cluster, settings.Config.Scope(settings.Namespaces), namespace)
}

// searches reports whether a scope holds a namespace. It only chooses among installations, so an error counts as no.
func searches(ctx context.Context, cluster checks.Cluster, scope checks.Scope, namespace string) bool {
	if conf.ValidateNamespace(namespace) != nil || !scope.Searches(namespace) {
		return false
	}
	scope.Only = []string{namespace}
	scope, err := apps.NewSnapshot(cluster, scope).Namespaces.Resolve(ctx, scope)
	return err == nil && scope.Searches(namespace)
}

// publishedSelector matches the ConfigMaps of charts/driftmend/templates/published.yaml.
const publishedSelector = selector + ",app.kubernetes.io/component=published"

// ErrNotPublished says that no installation publishes its settings where the user may read them.
var ErrNotPublished = errors.New("no installation is open to you")

// Published is what an installation lets teams know of its settings.
type Published struct {
	Config         config.Config
	StateNamespace string
	// Narrowed is set if it leaves out namespaces or checks that are not published.
	Narrowed bool
}

// FindPublished returns the settings that hold in a namespace, or ErrNotPublished. An installation that lists its
// namespaces publishes them in each of those, and any other in kube-public.
func FindPublished(ctx context.Context, cluster checks.Cluster, namespace string) (*Published, error) {
	for _, where := range []string{namespace, metav1.NamespacePublic} {
		var all []*Published
		var invalid error
		query := checks.Query{Kind: checks.ConfigMap, Namespace: where, Labels: publishedSelector}
		err := checks.List(ctx, cluster, query, func(configMap *corev1.ConfigMap) {
			parsed, err := config.Parse("the published config", []byte(configMap.Data["config"]))
			invalid = cmp.Or(invalid, err, conf.ValidateNamespace(configMap.Data["stateNamespace"]))
			all = append(all, &Published{parsed, configMap.Data["stateNamespace"], configMap.Data["narrowed"] == "true"})
		})
		if apierrors.IsForbidden(err) {
			continue
		}
		if err := cmp.Or(err, invalid); err != nil {
			return nil, err
		}
		all = preferring(all, func(p *Published) bool { return searches(ctx, cluster, p.Config.Scope(nil), namespace) })
		if len(all) > 0 {
			all[0].Narrowed = all[0].Narrowed || len(all) > 1
			return all[0], nil
		}
	}
	return nil, ErrNotPublished
}
