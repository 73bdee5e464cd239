package runner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/watch"
)

// DefaultPassInterval is the time between two full passes of a Watcher.
const DefaultPassInterval = 10 * time.Minute

// WatchOptions configures a Watcher.
type WatchOptions struct {
	// NoRestarts leaves rollouts and evictions pending.
	NoRestarts bool
	// NextPass returns when everything is next observed, for what no event shows.
	// The default is after DefaultPassInterval. RestartPolicy.MaxPerRun counts from one such pass to the next.
	NextPass func(now time.Time) time.Time
	// Updated, if set, is called soon after anything was observed. Its calls do not overlap, and delay no repair.
	Updated func(Update)
}

// Update is what a Watcher knows.
type Update struct {
	// Report is about everything in scope. A repair is fixed in one report, and ok in later ones.
	Report Report
	// Reactions are those since the last update.
	Reactions []Reaction
	// PassTook is how long the latest full pass lasted, and AfterPass is set in the first update after it.
	PassTook  time.Duration
	AfterPass bool
}

// Reaction is the time from an event to the first write that answered it.
type Reaction = findings.Reaction

// WatchNeeds returns every permission that a Watcher with these options uses.
func (o Options) WatchNeeds() checks.Needs {
	needs := o.Needs()
	needs.Access = append(needs.Access, watch.Access(o.checkNeeds(), o.withDefaults().StateNamespace)...)
	return needs
}

// Watcher is a repairing run that stays, and reacts to events. They only say
// what to observe: every verdict rests on live reads, as in any other run.
type Watcher struct {
	runner  *Runner
	options WatchOptions
	watches *watch.Set
	// updateBy is when the next update is overdue.
	updateBy atomic.Pointer[time.Time]
	// silence is set from when the API server stops answering until a pass has caught up.
	silence error
	// failures holds the names of the Events about what the last update called failed.
	failures sets.Set[string]
	// holds has the names of the Events about the restarts that were waiting in the last update.
	holds sets.Set[string]
}

// NewWatcher returns a Watcher, which can be run once. It sends no request.
func (r *Runner) NewWatcher(options WatchOptions) *Watcher {
	if options.NextPass == nil {
		options.NextPass = func(now time.Time) time.Time { return now.Add(DefaultPassInterval) }
	}
	targets := watch.Targets(r.options.checkNeeds(), r.options.StateNamespace)
	w := &Watcher{runner: r, options: options, watches: watch.NewSet(r.watches, targets, r.options.Log)}
	w.expectPass(time.Now())
	return w
}

// Run repairs until ctx ends, and then returns nil. It ends earlier only after an internal error.
func (w *Watcher) Run(ctx context.Context) error {
	run := w.runner.engineOptions(engine.Repair)
	run.NoRestarts, run.NextPass = w.options.NoRestarts, w.options.NextPass
	result := engine.Watch(ctx, run, w.watches, func(update engine.Update) { w.publish(ctx, update) })
	for _, finding := range result.Findings {
		if finding.Reason == ReasonInternalError && finding.Check == engine.Name {
			return errors.New(finding.Message)
		}
	}
	return nil
}

func (w *Watcher) publish(ctx context.Context, update engine.Update) {
	if silence := w.watches.Silence(); silence != nil || update.AfterPass {
		w.silence = silence
	}
	if w.silence != nil {
		update.Findings = unknownBecause(w.silence, update.Findings)
	} else {
		update.Findings = append(update.Findings, w.watches.Findings(engine.AboutTheRun())...)
	}
	report := w.runner.report(update.Result)
	w.expectPass(w.options.NextPass(time.Now()))
	if w.options.Updated != nil {
		w.options.Updated(Update{
			Report: report, Reactions: update.Reactions, PassTook: update.PassTook, AfterPass: update.AfterPass,
		})
	}
	if w.runner.options.Events {
		w.runner.newEventLog().recordAll(ctx, w.news(report, update.AfterPass))
		w.recordNewHolds(ctx, report, update.AfterPass)
	}
}

// unknownBecause replaces every verdict, since any may have changed unseen. A repair that was made is still news.
func unknownBecause(silence error, last []checks.Finding) []checks.Finding {
	all := []checks.Finding{engine.AboutTheRun().Unobserved(silence)}
	for _, finding := range last {
		if finding.Status != checks.Fixed {
			was := fmt.Sprintf("it was last seen %s (%s)", finding.Status, finding.Reason)
			finding = finding.With(checks.Unknown, all[0].Reason, "it may have changed while the API server could not be read")
			finding.Evidence = was
		}
		all = append(all, finding)
	}
	return all
}

// news returns the repairs, and the failures that the last update did not have. After a
// pass it returns all failures, as a run does, since their Events expire.
func (w *Watcher) news(report Report, afterPass bool) (news []checks.Finding) {
	failures := sets.New[string]()
	for _, finding := range report.Findings {
		switch {
		case finding.Status == checks.Fixed:
			news = append(news, finding)
		case isFailure(finding):
			name := newEvent(finding, time.Time{}).Name
			if failures.Insert(name); afterPass || !w.failures.Has(name) {
				news = append(news, finding)
			}
		}
	}
	w.failures = failures
	return news
}

func (w *Watcher) expectPass(at time.Time) {
	// A minute is ample for what comes before and after a pass.
	w.updateBy.Store(new(at.Add(w.runner.options.Timeout + time.Minute)))
}

// Health returns an error if a watch has silently stopped, or a pass is long overdue.
// It ignores findings, and may be called from any goroutine.
func (w *Watcher) Health() error {
	if by := *w.updateBy.Load(); time.Now().After(by) {
		return fmt.Errorf("a full pass should have ended by %s", by.Format(time.RFC3339))
	}
	return w.watches.Health()
}
