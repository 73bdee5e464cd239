package fallback

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/prose"
)

// Verdict is what there is to say about one source.
type Verdict struct {
	// Finding has no Status if there is nothing to say.
	Finding checks.Finding
	// Released is set if the source has no copy and no redirect, and is to get none.
	Released bool
}

// Judge needs all the users of a source.
func (o *Observer) Judge(ctx context.Context, s Source, now time.Time) Verdict {
	finding := checks.Finding{
		Object: s.Object, UID: s.UID, DependsOn: []checks.Object{s.Copy.Object, o.RedirectOf(s.Object), s.Anywhere()},
	}
	for _, other := range s.Standing.With {
		finding.DependsOn = append(finding.DependsOn, other.Source)
	}
	redirects, err := o.Redirects()
	if err != nil {
		return Verdict{Finding: finding.Unobserved(err)}
	}
	redirect, isRedirected := redirects[s.Object]
	hasPolicy := false
	if o.Enabled {
		hasPolicy, err = o.policy()
	}
	// Another run may be protecting the source, with a config or roles that this one lacks.
	isBystander := !o.Enabled || apierrors.IsForbidden(err)
	obstacle := s.obstacle()
	switch {
	case err != nil && !isBystander:
		finding = finding.Unobserved(err)
	case !s.Exists && len(s.Users) > 0:
		// It may be about to be made again, and its annotation is gone with it.
		finding = finding.With(checks.Skipped, checks.ReasonSourceMissing, "it is gone, and its fallback stays as it was")
	case isRedirected && (!s.Standing.Halted || !isBystander && (!hasPolicy || len(s.Rescuable()) == 0)):
		finding = finding.With(checks.Drifted, ReasonFallbackOver, "new pods are to get the source again, and not its copy")
		finding.Repairs = []checks.Repair{o.deleteRedirect(s.Object, redirect)}
	case !o.Enabled && s.Wanted && !s.Copy.Exists:
		finding = finding.With(checks.Skipped, ReasonNotProtected, "it is not protected, since restarts.fallback is off")
	case isBystander:
	case (!hasPolicy || !s.Wanted || obstacle.Status != "") && s.Copy.Exists:
		finding = o.removeCopy(ctx, finding, s.Copy)
	case !hasPolicy:
	case !s.Wanted:
		// A run that has just deleted the copy sees here that this has worked.
		finding = finding.With(checks.Skipped, checks.ReasonNotApplicable, "it asks for no fallback, and has no copy")
	case obstacle.Status != "":
		finding = finding.With(obstacle.Status, obstacle.Reason, obstacle.Message).WithHint(obstacle.Hint)
	case s.Standing.Halted:
		finding = o.duringHalt(finding, s, redirects)
	default:
		finding = o.keepCopy(finding, s, now)
	}
	// What is still to come is no failure of a write that has just been made.
	finding.Advisory = finding.Status.Healthy() && len(finding.Repairs) == 0
	return Verdict{Finding: finding, Released: !s.Wanted && !s.Copy.Exists && !isRedirected}
}

func notProtected(finding checks.Finding, why, hint string) checks.Finding {
	return finding.With(checks.Warning, ReasonNotProtected, "it is not protected: "+why).WithHint(hint)
}

// obstacle returns a finding if the source can have no copy.
func (s Source) obstacle() (none checks.Finding) {
	switch {
	case !s.Copy.hasValidName():
		return notProtected(none, "its name is too long to add "+podinfo.CopySuffix+" to it", "give it a shorter name")
	case s.Copy.Taken:
		return notProtected(none, s.Copy.String()+" exists, and is not driftmend's", "rename or delete that object")
	case s.Immutable:
		return notProtected(none, "it is immutable, so a change is a new object, and nodes may go on serving the old one",
			"make it mutable, or annotate it "+checks.FallbackAnnotation+"=false")
	}
	return none
}

// Rescuable returns the users whose new pods are to get the copy now. One that needs a key which the copy lacks
// could not start on it.
func (s Source) Rescuable() (workloads []checks.Object) {
	if !s.Wanted || !s.Standing.Halted || !s.Copy.Exists || s.Copy.isCurrent() || s.obstacle().Status != "" {
		return nil
	}
	for _, user := range s.Users {
		if s.Copy.keys.HasAll(user.Needs...) {
			workloads = append(workloads, user.Workload)
		}
	}
	return workloads
}

func (o *Observer) duringHalt(finding checks.Finding, s Source, redirects map[checks.Object]Redirect) checks.Finding {
	const correct = "correct the source"
	workloads, others := s.Rescuable(), 0
	for original := range redirects {
		if original.Namespace == s.Namespace && original != s.Object {
			others++
		}
	}
	switch redirect, isRedirected := redirects[s.Object]; {
	case !s.Copy.Exists:
		return notProtected(finding, "it is halted, and has no copy from before", correct)
	case s.Copy.isCurrent():
		return notProtected(finding, "it is halted, and its copy has the same content", correct)
	case len(workloads) == 0:
		return notProtected(finding, "it is halted, and its copy lacks a key that its users need", correct)
	case !isRedirected && others >= maxRedirects:
		return notProtected(finding, fmt.Sprintf("its namespace has %d redirects, and may have no more", others), correct)
	case redirect.workloads != listOf(workloads):
		finding = finding.With(checks.Drifted, ReasonFallingBack, "it is halted, so new pods are to get "+s.Copy.String())
		finding.Repairs = []checks.Repair{o.putRedirect(s.Object, redirect, workloads)}
		return finding
	default:
		message := fmt.Sprintf("it is halted, and since %s the new pods of %s get %s",
			prose.Time(redirect.written), prose.Count(len(workloads), "workload"), s.Copy)
		if left := len(s.Users) - len(workloads); left > 0 {
			message += fmt.Sprintf("; not those of %d more, which need a key that it lacks", left)
		}
		return finding.With(checks.Warning, ReasonFallingBack, message).WithHint(correct)
	}
}

// keepCopy brings the copy up to date, once the source's content has passed.
func (o *Observer) keepCopy(finding checks.Finding, s Source, now time.Time) checks.Finding {
	if s.Copy.isCurrent() {
		return finding.With(checks.OK, checks.ReasonHealthy, s.Copy.String()+" has its present content")
	}
	since, doubter := s.wellSince()
	// The dates are cut to whole seconds, hence the extra one.
	passes := since.Add(o.Probation + min(o.Probation, time.Second))
	idle := slices.IndexFunc(s.Users, func(user User) bool { return user.ReadySince.IsZero() })
	var awaited string
	switch {
	case doubter.Doubt != "":
		awaited = doubter.Workload.String() + " " + doubter.Doubt
		finding.DependsOn = append(finding.DependsOn, doubter.Workload)
	case since.IsZero():
		awaited = "no tracked workload has a pod that uses it"
	case s.Copy.Exists && idle >= 0:
		// It may be the one user that would fail on this content.
		finding.DependsOn = append(finding.DependsOn, s.Users[idle].Workload)
		message := fmt.Sprintf("%s keeps older content, since %s has no pod to try the present one", s.Copy,
			s.Users[idle].Workload)
		return finding.With(checks.Warning, ReasonCopyDue, message).
			WithHint("scale it up for the probation, or list the source in its driftmend.io/ignore-sources")
	case s.Standing.UnderWay:
		awaited, finding.RecheckAt = "a restart is trying it", now.Add(max(o.Probation/4, time.Second))
	case now.Before(passes):
		awaited, finding.RecheckAt = "it is on probation until "+prose.Time(passes), passes
	default:
		message := "its content has passed its probation, and is to be copied"
		if !s.Copy.Exists {
			message = "it is not protected until " + s.Copy.String() + " is made"
		}
		finding = finding.With(checks.Warning, ReasonCopyDue, message).WithHint("driftmend fix copies it")
		finding.Repairs = []checks.Repair{s.Copy.put()}
		return finding
	}
	switch {
	case s.Copy.Exists:
		return finding.With(checks.OK, checks.ReasonHealthy, s.Copy.String()+" keeps the last good content, since "+awaited)
	case doubter.Doubt != "":
		return notProtected(finding, awaited, "see the finding about that workload")
	}
	return finding.With(checks.Skipped, ReasonNotProtected, "it is not protected yet: "+awaited)
}

// wellSince returns since when all users have been well on the present content, or the first that is not. One user
// that passes is not enough: a database may ignore the password that its clients then fail on.
func (s Source) wellSince() (since time.Time, doubter User) {
	var dates []time.Time
	for _, user := range s.Users {
		if user.Doubt != "" {
			return time.Time{}, user
		}
		if !user.ReadySince.IsZero() {
			dates = append(dates, user.ReadySince)
		}
	}
	if len(dates) == 0 {
		return time.Time{}, doubter
	}
	return slices.MaxFunc(append(dates, s.Changed, s.Standing.Ended), time.Time.Compare), doubter
}

func (o *Observer) removeCopy(ctx context.Context, finding checks.Finding, c Copy) checks.Finding {
	pods, keeper, err := o.podsNaming(ctx, c)
	switch {
	case err != nil:
		return finding.Unobserved(err)
	case len(pods) > 0:
		finding.DependsOn = append(finding.DependsOn, keeper)
		return notProtected(finding, c.String()+" stays only until no pod names it, as these do: "+prose.List(pods),
			"replace those pods")
	}
	finding = finding.With(checks.Warning, ReasonFallbackOver, "it is no longer protected, so its copy is to go").
		WithHint("driftmend fix deletes it")
	finding.Repairs = []checks.Repair{c.delete()}
	return finding
}
