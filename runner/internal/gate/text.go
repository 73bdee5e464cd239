package gate

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// sources names the sources of causes.
func sources(causes []ledger.Cause) string {
	names := make([]string, len(causes))
	for i, cause := range causes {
		names[i] = sourceName(cause)
	}
	return list(names)
}

func sourceName(cause ledger.Cause) string {
	if cause.Fingerprint != nil {
		return fmt.Sprintf("%s %s in every namespace", cause.Source.Kind, cause.Source.Name)
	}
	return cause.Source.String()
}

// list names each of some things once, in order.
func list(names []string) string { return prose.List(sets.List(sets.New(names...))) }
