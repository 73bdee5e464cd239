package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// ReasonNoInstallation is the reason of a finding about an installation that cannot be used.
const ReasonNoInstallation checks.Reason = "NoInstallation"

// Limits finds the installations that keep their ledger in a namespace, and reads their limits from the CronJob
// or the Deployment itself. A copy in the ledger would outlive an uninstall, and lag behind an upgrade. With
// anywhere set, it also looks in other namespaces, since the chart's stateNamespace can put the ledger elsewhere.
func Limits(stateNamespace string, anywhere bool) restart.FindLimits {
	// That search is slow in a large cluster, and a restart waits for it. So one that finds nothing is not soon repeated.
	const searchLife = 10 * time.Minute
	var searchedInVain atomic.Pointer[time.Time]
	return func(ctx context.Context, cluster checks.Cluster) (all []gate.Limits, err error) {
		sharers, err := sharersIn(ctx, cluster, stateNamespace, stateNamespace)
		last := searchedInVain.Load()
		if err == nil && len(sharers) == 0 && anywhere && (last == nil || time.Since(*last) > searchLife) {
			// The roles that driftmend asks for do not reach that far. A person's often do.
			sharers, err = sharersElsewhere(ctx, cluster, stateNamespace)
			if apierrors.IsForbidden(err) {
				err = nil
			}
			if err == nil && len(sharers) == 0 {
				searchedInVain.Store(new(time.Now()))
			}
		}
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		for _, sharer := range sharers {
			_, stateErr := sharer.StateNamespace()
			settings, settingsErr := sharer.Settings()
			if unusable, ok := errors.AsType[*Error](cmp.Or(stateErr, settingsErr)); ok {
				// Its cure is for --installed, which this run may not have.
				err = cmp.Or(err, errors.New(unusable.Cause))
				continue
			}
			all = append(all, gate.Limits{
				Installation: sharer.Ref(),
				Policy:       settings.Config.Restarts,
				Scope:        settings.Config.Scope(settings.Namespaces),
			})
		}
		if err != nil {
			err = fmt.Errorf("%w, since those of an installation could not be read: %w", restart.ErrUnheeded, err)
		}
		return all, err
	}
}

// sharersIn returns the installations in a namespace that keep their ledger in stateNamespace, or may.
func sharersIn(ctx context.Context, cluster checks.Cluster, namespace, stateNamespace string) ([]Installation, error) {
	all, err := list(ctx, cluster, namespace)
	return slices.DeleteFunc(all, func(i Installation) bool {
		state, unknown := i.StateNamespace()
		return unknown == nil && state != stateNamespace
	}), err
}

// sharersElsewhere leaves out those to whose namespace the state namespace has given no role. Any team can make a
// CronJob that names the ledger, and must not set limits for all by that.
func sharersElsewhere(ctx context.Context, cluster checks.Cluster, stateNamespace string) ([]Installation, error) {
	all, err := sharersIn(ctx, cluster, metav1.NamespaceAll, stateNamespace)
	if err != nil || len(all) == 0 {
		return all, err
	}
	trusted, query := sets.New[string](), checks.Query{Kind: checks.RoleBinding, Namespace: stateNamespace}
	if err := checks.List(ctx, cluster, query, func(binding *rbacv1.RoleBinding) {
		for _, subject := range binding.Subjects {
			trusted.Insert(subject.Namespace)
		}
	}); err != nil {
		// Limits only hold restarts back, so it is safer to heed too many.
		return all, err
	}
	return slices.DeleteFunc(all, func(i Installation) bool { return !trusted.Has(i.Object.Namespace) }), nil
}
