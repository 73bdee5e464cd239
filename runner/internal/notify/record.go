package notify

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
)

const (
	// recordBudget is how many bytes of names all records may hold together. Names are mostly lower-case
	// letters, so even random ones then compress to less than the 256 KiB of an object's annotations.
	recordBudget = 160 << 10
	// maxUnsentRepairs bounds the repairs that are kept for an endpoint that is down.
	maxUnsentRepairs = 10
	// maxDecoded bounds what a damaged record can expand to.
	maxDecoded = 4 << 20
	// longestDelivery covers marking the record, sending, and saving the outcome.
	longestDelivery = sendTimeout + 2*storeTimeout
)

// record is what one destination has been told.
type record struct {
	// Open has one entry for each subject whose fault was sent, and whose end was not.
	Open []entry `json:"open,omitempty"`
	// Overflow counts the faults that Open has no room for.
	Overflow int `json:"overflow,omitempty"`
	// Repairs are the latest that could not be sent, and MoreRepairs counts the earlier ones.
	// Unlike a fault, a repair is in no later report.
	Repairs     []change `json:"repairs,omitempty"`
	MoreRepairs int      `json:"moreRepairs,omitempty"`
	// SendingSince is the mark of a run that is sending a message.
	SendingSince time.Time `json:"sendingSince,omitzero"`
}

// entry is the verdict that was last sent about a subject.
type entry struct {
	subject
	verdict
	// Narrowing is that of the run that sent it.
	Narrowing string `json:"narrowing,omitempty"`
}

// size is what an entry takes of recordBudget. The constant stands for its words from fixed sets.
func (e entry) size() int {
	return 16 + len(e.Object.Namespace) + len(e.Object.Name) + len(e.Part)
}

// subject is what one item of a message is about.
type subject struct {
	Check  string        `json:"check"`
	Object checks.Object `json:"object"`
	Part   string        `json:"part,omitempty"`
}

var holderKinds = checks.HolderKinds()

// withoutPod takes the pods of a workload together. Otherwise a pod that is replaced by one
// with the same fault would be news twice. The webhooks of a configuration stay apart.
func (s subject) withoutPod() subject {
	if !slices.Contains(holderKinds, s.Object.Kind) {
		s.Part = ""
	}
	return s
}

type verdict struct {
	Status checks.Status `json:"status"`
	Reason checks.Reason `json:"reason"`
}

func (r record) marked() record {
	r.SendingSince = time.Now()
	return r
}

// isBeingSent ignores a mark that is dated far in the future, so at worst a wrong clock repeats a message.
func (r record) isBeingSent() bool { return time.Since(r.SendingSince).Abs() < longestDelivery }

// withoutMark returns what can be relied on if the run that marked the record never saves its outcome. It may
// have called any fault resolved, so the reasons are forgotten, which makes each fault that is still there news.
func (r record) withoutMark() record {
	if r.SendingSince.IsZero() {
		return r
	}
	r.SendingSince, r.Open = time.Time{}, slices.Clone(r.Open)
	for i := range r.Open {
		r.Open[i].Reason = ""
	}
	return r
}

func (r record) withUnsent(repairs []change) record {
	all := slices.Concat(r.Repairs, repairs)
	dropped := max(0, len(all)-maxUnsentRepairs)
	r.Repairs = all[dropped:]
	r.MoreRepairs += dropped
	return r
}

// encode returns compressed JSON in base64, or nothing for an empty record.
func (r record) encode() (string, error) {
	if len(r.Open)+len(r.Repairs)+r.Overflow == 0 && r.SendingSince.IsZero() {
		return "", nil
	}
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	err := errors.Join(json.NewEncoder(writer).Encode(r), writer.Close())
	return base64.StdEncoding.EncodeToString(compressed.Bytes()), err
}

// decodeRecord returns an empty record with any error.
func decodeRecord(text string) (record, error) {
	if text == "" {
		return record{}, nil
	}
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return record{}, err
	}
	var r record
	if err := json.NewDecoder(io.LimitReader(reader, maxDecoded)).Decode(&r); err != nil {
		return record{}, err
	}
	return r, nil
}
