package findings

import (
	"cmp"
	"iter"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// index leads from an object to the subjects that a change of it could change.
type index map[checks.Object][]*subject

// namedBy returns the objects that a finding is about, or rests on.
func namedBy(finding checks.Finding) []checks.Object {
	names := append([]checks.Object{finding.Object}, finding.DependsOn...)
	for _, input := range finding.Inputs {
		names = append(names, input.Source)
	}
	return names
}

// update files a subject under what its findings name now, and under the Namespaces of those.
func (x index) update(s *subject) {
	var names []checks.Object
	for _, p := range s.findings {
		names = append(append(names, p.Workload()), namedBy(p.Finding)...)
	}
	for _, name := range names {
		// A finding about a whole kind takes a pass, which nothing that happens in one namespace should cause.
		if name.Namespace != "" && s.object.Name != "" {
			names = append(names, checks.NamespaceObject(name.Namespace))
		}
	}
	slices.SortFunc(names, checks.Object.Compare)
	names = slices.Clone(slices.Compact(names))

	for _, name := range s.names {
		if slices.Contains(names, name) {
			continue
		}
		x[name] = slices.DeleteFunc(x[name], func(other *subject) bool { return other == s })
		if len(x[name]) == 0 {
			delete(x, name)
		}
	}
	for _, name := range names {
		if !slices.Contains(s.names, name) {
			x[name] = append(x[name], s)
		}
	}
	s.names = names
}

// restingOn takes an object with no name for all of its kind in its namespace.
func (x index) restingOn(object checks.Object) iter.Seq[*subject] {
	if object.Name != "" || object.Namespace == "" {
		return slices.Values(x[object])
	}
	return func(yield func(*subject) bool) {
		for _, s := range x[checks.NamespaceObject(object.Namespace)] {
			if slices.ContainsFunc(s.names, object.Covers) && !yield(s) {
				return
			}
		}
	}
}

// member is a finding with its subject.
type member struct {
	*subject
	*repair.Progress
}

// membersOf returns the findings that bear on the restart of a workload, sorted so that merges do not
// depend on chance.
func (x index) membersOf(workload checks.Object) (members []member) {
	for _, s := range x[workload] {
		for _, p := range s.findings {
			if p.Workload() == workload {
				members = append(members, member{s, p})
			}
		}
	}
	slices.SortFunc(members, func(a, b member) int { return Compare(a.Finding, b.Finding) })
	return members
}

// Compare orders findings by what they are about.
func Compare(a, b checks.Finding) int {
	return cmp.Or(
		cmp.Compare(a.Check, b.Check), a.Object.Compare(b.Object), cmp.Compare(a.Part, b.Part), cmp.Compare(a.Entry, b.Entry),
	)
}
