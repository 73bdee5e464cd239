package revision

import (
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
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
	// maxRecordBytes is a namespace's share of the ledger, for the records of its sources.
	maxRecordBytes = 8 << 20
)

// These are about what a run takes in memory for a workload that waits for its restart.
const bytesPerWorkload, bytesPerSource, bytesPerUse = 9 << 10, 1 << 10, 128

// cost returns a workload's part of apps.TrackedShare. Its template is held twice while it is observed again.
func cost(size int, uses []use) int {
	return bytesPerWorkload + 2*size + bytesPerSource*sourcesOf(uses).Len() + bytesPerUse*len(uses)
}

var (
	errTooManyUses = &checks.LimitError{Cure: apps.ErrTooLarge.Cure, Excess: fmt.Sprintf(
		"its pods read more than %d variables and mounted files, or mount more than %d items", maxUses, maxMountedItems)}
	errTooManyInjected = &checks.LimitError{Cure: apps.ErrTooLarge.Cure, Excess: fmt.Sprintf(
		"with what its pods read beyond its template, its namespace's workloads take more than %d MiB",
		apps.TrackedShare>>20)}
	errLedgerShare = &checks.LimitError{
		Excess: fmt.Sprintf("the records of its namespace's sources have taken their share of the ledger, %d MiB",
			maxRecordBytes>>20),
		Cure: "track fewer Secrets and ConfigMaps in this namespace, or fewer of their keys",
	}
)

func tooManySources(finding checks.Finding, count int) checks.Finding {
	const message = "it uses %d Secrets and ConfigMaps, and driftmend tracks at most %d for one workload"
	return finding.With(checks.Failed, ReasonTooManySources, fmt.Sprintf(message, count, maxSources)).
		WithHint("leave some out with the annotation " + IgnoreSourcesAnnotation +
			", or merge them; nothing is rolled until then")
}

// tooManyWorkloads is one finding for all that are left out, since a finding for each would have no bound either.
func tooManyWorkloads(first checks.Finding, count int) checks.Finding {
	message := fmt.Sprintf("it is not tracked, since other workloads have taken its namespace's share of %d MiB",
		apps.TrackedShare>>20)
	if count > 1 {
		message += "; the same goes for " + prose.Count(count-1, "other")
	}
	return first.With(checks.Failed, ReasonTooManyWorkloads, message).
		WithHint("move some to another namespace, or opt them out")
}
