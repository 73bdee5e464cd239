package revision

import (
	"fmt"

	"github.com/driftmend/driftmend/checks"
)

// These bound what one team can make a run spend. The manual's table of limits lists them.
const (
	// maxSources is how many sources one workload may have. Each costs a request in
	// every pass, a record, and a line in each of the workload's attempts.
	maxSources = 256
	// maxUses counts a workload's variables and mounted files. maxMountedItems counts a volume's items once for
	// each mount, also where a subPath hides them.
	maxUses, maxMountedItems = 4096, 65_536
	// maxItemLength leaves room for a kind and the longest name, or for a pattern of several names.
	maxItemLength = 1024
	// maxPatternSteps is the size of the compiled patterns of one annotation, which is about their length
	// with every repetition written out.
	maxPatternSteps = 1024
	// maxPredecessors is how many workloads one may name, and maxAncestors how many it may follow in all.
	maxPredecessors, maxAncestors = 32, 256
	// maxWorkloadBytes is the size of what is kept of one workload, and maxNamespaceBytes that of all
	// workloads of one kind in a namespace that are tracked or get a finding. Each counts as at least
	// minWorkloadBytes.
	maxWorkloadBytes, maxNamespaceBytes, minWorkloadBytes = 512 << 10, 16 << 20, 2 << 10
	// maxRecordBytes is a namespace's share of the ledger, for the records of its sources.
	maxRecordBytes = 16 << 20
)

var (
	errTooManyUses = fmt.Errorf("its pods read more than %d variables and mounted files, or mount more than %d items",
		maxUses, maxMountedItems)
	errTooManyBytes = fmt.Errorf("its pod template and annotations have more than %d KiB", maxWorkloadBytes>>10)
	errLedgerShare  = &checks.LedgerError{
		Err:  fmt.Errorf("the records of this namespace's sources have taken their share of %d MiB", maxRecordBytes>>20),
		Cure: "track fewer Secrets and ConfigMaps in this namespace, or fewer of their keys",
	}
)

func tooLarge(finding checks.Finding, err error) checks.Finding {
	return finding.With(checks.Failed, ReasonTooLarge, err.Error()).
		WithHint("make it smaller, or opt it out; nothing is rolled until then")
}

func tooManySources(finding checks.Finding, count int) checks.Finding {
	const message = "it uses %d Secrets and ConfigMaps, and driftmend tracks at most %d for one workload"
	return finding.With(checks.Failed, ReasonTooManySources, fmt.Sprintf(message, count, maxSources)).
		WithHint("leave some out with the annotation " + IgnoreSourcesAnnotation +
			", or merge them; nothing is rolled until then")
}

// tooManyWorkloads is one finding for all that are left out, since a finding for each would have no bound either.
func tooManyWorkloads(first checks.Object) checks.Finding {
	const message = "those from %s on are not tracked: the ones before have taken the namespace's share of %d MiB"
	return checks.Finding{Object: first.Sibling(first.Kind, "")}.
		With(checks.Failed, ReasonTooManyWorkloads, fmt.Sprintf(message, first.Name, maxNamespaceBytes>>20)).
		WithHint("move some to another namespace, or opt them out")
}
