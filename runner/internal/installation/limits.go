package installation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
			sharers, err = sharersIn(ctx, cluster, metav1.NamespaceAll, stateNamespace)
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
