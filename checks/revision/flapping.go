package revision

import (
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// keptRevisions is enough to see a source go there and back twice.
const keptRevisions = 4

// withRevision returns a record's last revisions, with content as the newest.
func withRevision(record sourceRecord, content source.Source) []sourceRevision {
	earlier := record.Revisions[max(len(record.Revisions)-keptRevisions+1, 0):]
	return append(slices.Clone(earlier), sourceRevision{
		Writer: content.DataWriter, Digest: digest(record.Salt, content, apps.WholeSource),
	})
}

// flapping says how a source has been going back and forth, if it has. Several
// changes in an hour are not enough: rotating and correcting a value are ordinary.
func flapping(record sourceRecord) *checks.Flapping {
	r := record.Revisions
	alternates := func(of func(sourceRevision) string) bool {
		return len(r) == keptRevisions && of(r[0]) == of(r[2]) && of(r[1]) == of(r[3]) && of(r[0]) != of(r[1])
	}
	switch {
	case alternates(func(r sourceRevision) string { return r.Writer }) && r[0].Writer != "" && r[1].Writer != "":
		return &checks.Flapping{Source: record.Source, How: r[0].Writer + " and " + r[1].Writer + " take turns to write it"}
	case alternates(func(r sourceRevision) string { return string(r.Digest) }):
		return &checks.Flapping{Source: record.Source, How: "it goes back and forth between two values"}
	}
	return nil
}
