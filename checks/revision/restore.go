package revision

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// A label's value is a resourceVersion that the ledger held when the pod was made.
// After an older ledger is restored, pods carry labels that it has never held. They
// have some later content than it remembers, and nobody knows which.

// labelFellIntoGap reports whether a label dates from between a change and the
// record before it, so that this ledger cannot have issued it.
func labelFellIntoGap(label string, change sourceMark) bool {
	return isLater(label, change.Previous) && isLater(change.Version, label)
}

// labelIsAhead reports whether a label is later than all that the record holds, and
// is not the source's present version either.
func (v *sourceState) labelIsAhead(label string) bool {
	return isLater(label, v.highestVersion) && isLater(v.resourceVersion, label)
}

// highestVersion bounds the labels that a record has issued. Format 1 of the ledger has only the marks to go by.
func highestVersion(record sourceRecord) string {
	highest := cmp.Or(record.Version, "1")
	for _, key := range record.Keys {
		for _, version := range []string{key.Value.Version, key.Presence.Version, record.Latest.Version} {
			if isLater(version, highest) {
				highest = version
			}
		}
	}
	return highest
}

// isLater is false unless both are resourceVersions.
func isLater(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}
