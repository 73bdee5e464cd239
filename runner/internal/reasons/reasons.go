// Package reasons says what each reason code means, and what to do about it.
package reasons

import (
	_ "embed"
	"sync"

	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/checks"
)

// Group is the reasons of one subject.
type Group struct {
	Title string `json:"title"`
	// Page is where the manual tells more, if anywhere.
	Page    string   `json:"page"`
	Reasons []Reason `json:"reasons"`
}

// Reason explains one code. Its sentences lack their last full stop.
type Reason struct {
	Code    checks.Reason `json:"code"`
	Meaning string        `json:"meaning"`
	Cure    string        `json:"cure"`
}

//go:embed reasons.yaml
var text []byte

// Groups returns all reasons.
var Groups = sync.OnceValue(func() (groups []Group) {
	if err := yaml.UnmarshalStrict(text, &groups); err != nil {
		panic(err) // The text is part of the program.
	}
	return groups
})

// All returns the reasons of all groups.
func All() (all []Reason) {
	for _, group := range Groups() {
		all = append(all, group.Reasons...)
	}
	return all
}
