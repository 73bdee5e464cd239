package cabundle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
)

// A Suggestion is a config entry that a person should review before using it.
type Suggestion struct {
	// Bundle has no source if none was found that fix would accept, or if it has an Owner.
	Bundle Bundle
	// Service is the backend, and Basis says why this source is the likely one.
	Service checks.Object
	Basis   string
	// Owner names the controller that keeps the bundle, if one was recognised. A
	// second writer would do harm, so Basis then says what to look at.
	Owner string
	// CertManager is set if compat.certManager would repair the bundle.
	CertManager bool
}

// Source returns the lines of config that follow the target, if a source of trust was found.
func (s Suggestion) Source() []string { return s.Bundle.settings() }

func (b Bundle) settings() (lines []string) {
	switch {
	case b.Secret != nil && b.Secret.Namespace == checks.Secret.Lower():
		// The short form would read as a kind and a name.
		lines = append(lines, "secret: secret/"+b.Secret.String())
	case b.Secret != nil:
		lines = append(lines, "secret: "+b.Secret.String())
	case b.ServedBy != nil:
		lines = append(lines, "servedBy: "+b.ServedBy.String())
	}
	if b.CA != nil {
		lines = append(lines, "ca: "+b.CA.String())
	}
	if b.RestartStale {
		lines = append(lines, "restartStale: true")
	}
	if b.Issue != nil {
		// A Service may be called null or on.
		services := `"` + strings.Join(b.Issue.Services, `", "`) + `"`
		lines = append(lines, fmt.Sprintf("issue: {adopt: true, keys: %s, services: [%s]}", b.Issue.layout(), services))
	}
	return lines
}

// entry spells the bundle as an item of caBundles, on one line.
func (b Bundle) entry() string {
	settings := b.settings()
	if len(settings) == 0 {
		settings = []string{"secret: NAMESPACE/NAME"}
	}
	return fmt.Sprintf("{target: %s, %s}", b.Target, strings.Join(settings, ", "))
}

// hint says how to have the bundle repaired.
func (s Suggestion) hint() string {
	if s.Owner != "" {
		return s.Basis
	}
	return fmt.Sprintf("to let fix repair it, add to caBundles: %s (%s)", s.Bundle.entry(), s.Basis)
}

func (ad *adviser) suggest(ctx context.Context, h holder.Holder, e holder.Entry) Suggestion {
	suggestion := Suggestion{Service: e.Service.Object}
	switch {
	case h.Writer == nil:
		g := ad.guess(ctx, e)
		suggestion.Bundle, suggestion.Basis = g.Bundle, g.basis
	case asksForInjection(h.Annotations):
		suggestion.Owner = h.Writer.Name
		suggestion.Basis, suggestion.CertManager = ad.adviseOnInjection(ctx, h, e)
	default:
		suggestion.Owner, suggestion.Basis = h.Writer.Name, h.Writer.Advice
	}
	suggestion.Bundle.Target = conf.HolderRef(h.Object)
	return suggestion
}

// Suggest proposes an entry for every bundle in scope that verifies a Service.
// The findings say which kinds of holder could not be listed.
func Suggest(ctx context.Context, env checks.Env) ([]Suggestion, []checks.Finding) {
	o := newObserver(Options{Audit: true, StrictAudit: true}, env)
	var (
		targets  []target
		unlisted []checks.Finding
	)
	for _, kind := range checks.HolderKinds() {
		found, failure := o.finder.search(ctx, checks.Query{Kind: kind}, nil)
		targets, unlisted = append(targets, found...), append(unlisted, failure...)
	}
	slices.SortFunc(targets, func(a, b target) int { return a.Compare(b.Object) })
	return slices.Concat(parallel.Map(targets, func(t target) (suggestions []Suggestion) {
		seen := map[checks.Object]bool{}
		for _, e := range t.Entries {
			if e.Inapplicable == "" && !seen[e.Service.Object] && !checks.Ignored(t.Annotations) {
				seen[e.Service.Object] = true
				suggestions = append(suggestions, o.adviser.suggest(ctx, t.Holder, e))
			}
		}
		return suggestions
	})...), unlisted
}
