// Package starter looks at a cluster, and writes a first config for it.
package starter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apiready"
	"github.com/driftmend/driftmend/checks/cabundle"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/config"
)

// Survey is what a cluster holds that a config could name.
type Survey struct {
	// Namespaces is empty for all.
	Namespaces []string
	Presets    []config.Preset
	// Bundles and APIs leave out what the presets cover.
	Bundles  []Bundle
	APIs     []apiready.API
	Webhooks []apiready.Webhook
	// The workloads that have opted in to driftmend, to Reloader and to Wave.
	OptedIn, Reloader, Wave []checks.Object
	// Running is the cluster's Reloader, if it has exactly one. NamespacesOfReloader is set if Namespaces are those
	// that Reloader watches.
	Running              RunningReloader
	NamespacesOfReloader bool
	// NotCarriedOver says where driftmend would differ from Reloader or Wave.
	NotCarriedOver []string
	// Skipped says which Rollouts and Jobs may not be listed. That is no failure, since most clusters need neither.
	Skipped []string
	// Unseen says what could not be read. The rest of the survey holds.
	Unseen []error
}

// Bundle is a suggested entry, with what is wrong with its target now.
type Bundle struct {
	cabundle.Suggestion
	Faults []string
}

// workload holds only what the survey needs of one, so that a large cluster takes little memory.
type workload struct {
	checks.Object
	podLabels labels.Set
	// reloadsClasses is set if its annotations have Reloader follow a SecretProviderClass that it mounts.
	usesReloader, mountsClasses, reloadsClasses bool
}

// Look surveys a cluster. It only reads.
func Look(ctx context.Context, cluster checks.Cluster, scope checks.Scope) Survey {
	env := checks.Env{Cluster: cluster, Scope: scope, Cache: &sync.Map{}}
	s := Survey{Namespaces: scope.Only}
	workloads := s.findWorkloads(ctx, env)
	suggestions := s.findBundles(ctx, env)
	s.findWebhooks(ctx, env, suggestions, workloads)
	s.findAPIs(ctx, env, workloads)
	for _, name := range config.PresetNames() {
		s.note(s.findPreset(config.PresetName(name), workloads))
	}
	if ctx.Err() != nil {
		s.note(fmt.Errorf("the survey was cut short: %w", context.Cause(ctx)))
	}
	return s
}

func (s *Survey) note(err error) {
	if err != nil && !slices.ContainsFunc(s.Unseen, func(other error) bool { return other.Error() == err.Error() }) {
		s.Unseen = append(s.Unseen, err)
	}
}

// findBundles puts the broken ones first.
func (s *Survey) findBundles(ctx context.Context, env checks.Env) []cabundle.Suggestion {
	suggestions, unlisted := cabundle.Suggest(ctx, env)
	for _, finding := range unlisted {
		s.note(errors.New(finding.Message))
	}
	if len(suggestions) == 0 {
		return nil
	}
	faults := map[conf.HolderRef][]string{}
	audit := cabundle.New(cabundle.Options{Audit: true, StrictAudit: true, Thorough: true})
	for _, finding := range audit.Observe(ctx, env).Findings {
		holder := conf.HolderRef(finding.Object)
		if finding.Status == checks.Drifted && !slices.Contains(faults[holder], finding.Message) {
			faults[holder] = append(faults[holder], finding.Message)
		}
	}
	for _, suggestion := range suggestions {
		bundle := Bundle{Suggestion: suggestion, Faults: faults[suggestion.Bundle.Target]}
		if !slices.ContainsFunc(s.Bundles, func(b Bundle) bool {
			return b.Bundle.Target == bundle.Bundle.Target && slices.Equal(b.Source(), bundle.Source())
		}) {
			s.Bundles = append(s.Bundles, bundle)
		}
	}
	slices.SortStableFunc(s.Bundles, func(a, b Bundle) int {
		return cmp.Compare(min(len(b.Faults), 1), min(len(a.Faults), 1))
	})
	return suggestions
}

// CertManager reports whether compat.certManager would repair any bundle.
func (s Survey) CertManager() bool {
	return slices.ContainsFunc(s.Bundles, func(b Bundle) bool { return b.CertManager })
}

// findWebhooks proposes each webhook configuration whose one Service has one
// workload behind it. Naming that keeps the entry's roles to one namespace.
func (s *Survey) findWebhooks(
	ctx context.Context, env checks.Env, suggestions []cabundle.Suggestion, workloads []workload,
) {
	services := map[conf.HolderRef]int{}
	for _, suggestion := range suggestions {
		services[suggestion.Bundle.Target]++
	}
	behind := map[checks.Object]*conf.WorkloadRef{}
	for _, suggestion := range suggestions {
		target := suggestion.Bundle.Target
		if services[target] > 1 || target.Kind != checks.MutatingWebhooks && target.Kind != checks.ValidatingWebhooks {
			continue
		}
		if _, known := behind[suggestion.Service]; !known {
			behind[suggestion.Service] = s.behind(ctx, env, suggestion.Service, workloads)
		}
		if workload := behind[suggestion.Service]; workload != nil {
			s.Webhooks = append(s.Webhooks, apiready.Webhook{Target: target, Workload: workload})
		}
	}
}

func (s *Survey) findAPIs(ctx context.Context, env checks.Env, workloads []workload) {
	var aggregated []*apiregistrationv1.APIService
	s.note(checks.List(ctx, env.Cluster, checks.Query{Kind: checks.APIService}, func(api *apiregistrationv1.APIService) {
		if api.Spec.Service != nil && env.Scope.Allows(api.Spec.Service.Namespace) && !checks.Ignored(api.Annotations) {
			aggregated = append(aggregated, api.DeepCopy())
		}
	}))
	for _, api := range aggregated {
		service := checks.Object{Kind: checks.Service, Namespace: api.Spec.Service.Namespace, Name: api.Spec.Service.Name}
		s.APIs = append(s.APIs, apiready.API{APIService: api.Name, Workload: s.behind(ctx, env, service, workloads)})
	}
}

// behind returns the workload that a Service selects, if that is exactly one.
func (s *Survey) behind(
	ctx context.Context, env checks.Env, object checks.Object, workloads []workload,
) *conf.WorkloadRef {
	service, err := checks.Get[corev1.Service](ctx, env.Cluster, object)
	if err != nil {
		if !apierrors.IsNotFound(err) {
			s.note(err)
		}
		return nil
	}
	selected := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool {
		return w.Namespace != object.Namespace || !labels.SelectorFromSet(service.Spec.Selector).Matches(w.podLabels)
	})
	if len(service.Spec.Selector) == 0 || len(selected) != 1 {
		return nil
	}
	return new(conf.WorkloadRef(selected[0].Object))
}

// findPreset takes a preset to apply wherever the workloads that it names exist,
// and the Services behind its bundles are.
func (s *Survey) findPreset(name config.PresetName, workloads []workload) error {
	exists, namespaces := map[checks.Object]bool{}, sets.New[string]()
	for _, w := range workloads {
		exists[w.Object] = true
		namespaces.Insert(w.Namespace)
	}
	for _, namespace := range sets.List(namespaces) {
		preset := config.Preset{Name: name, Namespace: config.Namespace(namespace)}
		expanded, err := config.Config{}.Expand(preset)
		if err != nil {
			return err
		}
		applies := true
		for _, sidecar := range expanded.Sidecars {
			applies = applies && exists[checks.Object(sidecar.Workload)]
		}
		for _, bundle := range expanded.CABundles {
			applies = applies && slices.ContainsFunc(s.Bundles, func(b Bundle) bool {
				return b.Bundle.Target == bundle.Target && b.Service.Namespace == namespace
			})
		}
		if applies {
			s.adopt(preset, expanded)
		}
	}
	return nil
}

func (s *Survey) adopt(preset config.Preset, expanded config.Config) {
	s.Presets = append(s.Presets, preset)
	for _, bundle := range expanded.CABundles {
		s.Bundles = slices.DeleteFunc(s.Bundles, func(b Bundle) bool { return b.Bundle.Target == bundle.Target })
	}
	for _, api := range expanded.APIs {
		s.APIs = slices.DeleteFunc(s.APIs, func(a apiready.API) bool { return a.APIService == api.APIService })
	}
}
