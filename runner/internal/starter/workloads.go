package starter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/revision"
)

func (s *Survey) findWorkloads(ctx context.Context, env checks.Env) (all []workload) {
	var running []RunningReloader
	for _, namespace := range env.Scope.Searched() {
		for _, kind := range checks.WorkloadKinds() {
			err := env.Cluster.List(ctx, checks.Query{Kind: kind, Namespace: namespace}, func(item runtime.Object) {
				w, err := apps.In(env).Summarise(ctx, item)
				if meta := item.(metav1.Object); err != nil {
					s.note(fmt.Errorf("%s: %w", checks.Object{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}, err))
				} else if !checks.Ignored(w.Annotations) {
					all = append(all, workload{
						Object: w.Object, podLabels: w.Template.Labels, usesReloader: revision.UsesReloader(w),
						mountsClasses: revision.ReloadsClasses(w, true), reloadsClasses: revision.ReloadsClasses(w, false),
					})
					s.noteOptIns(w)
					if reloader, is := asReloader(w); is {
						running = append(running, reloader)
					}
				}
			})
			if kind.Custom() && apierrors.IsForbidden(err) {
				s.skip(err.Error())
			} else {
				s.note(err)
			}
		}
		for _, finding := range revision.ReloadedJobs(ctx, env.Cluster, namespace) {
			switch {
			case finding.Reason == checks.ReasonForbidden:
				s.skip(finding.Message)
			case finding.Object.Name == "":
				s.note(errors.New(finding.Message))
			default:
				s.NotCarriedOver = append(s.NotCarriedOver, finding.Object.String()+": "+finding.Message)
			}
		}
	}
	s.takeOverFromReloader(running, all)
	return all
}

func (s *Survey) skip(why string) {
	if !slices.Contains(s.Skipped, why) {
		s.Skipped = append(s.Skipped, why)
	}
}

func (s *Survey) noteOptIns(w *apps.Workload) {
	if revision.OptedIn(w) {
		s.OptedIn = append(s.OptedIn, w.Object)
	}
	if revision.UsesReloader(w) {
		s.Reloader = append(s.Reloader, w.Object)
	}
	if revision.UsesWave(w) {
		s.Wave = append(s.Wave, w.Object)
	}
	for _, gap := range slices.Concat(revision.ReloaderGaps(w), revision.WaveGaps(w)) {
		s.NotCarriedOver = append(s.NotCarriedOver, w.String()+": "+gap)
	}
}
