package ledger

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/driftmend/driftmend/checks"
)

// Format is the newest version of the stored form. Format 3 is format 2 with records about owners of pods and
// about SecretProviderClasses. A shard that has none is written in format 2, so that a downgrade can read it.
const Format = 3

const (
	formatKey  = "format"
	recordsKey = "records.jsonl.gz"
	// shardBudget is in bytes before compression, so a shard is sure to fit a Secret.
	shardBudget = 900 << 10
	// shardTarget is the size from which a shard takes no more records. Each restart
	// waits for one or two shards to be compressed and written whole.
	shardTarget = 128 << 10
	// maxInflated bounds what a damaged shard can make us allocate.
	maxInflated = 32 << 20
)

// Errors of a ledger that was read and cannot be used.
var (
	ErrDamaged = errors.New("it is damaged")
	ErrNewer   = errors.New("a newer driftmend wrote it")
)

// record is what the ledger holds about one source or one workload.
type record struct {
	subject checks.Object
	encoded json.RawMessage
	// history is nil for a source, whose record only its check understands.
	history *History
}

// line is a record as a shard stores it. Exactly one field is set.
type line struct {
	Source  json.RawMessage `json:"source"`
	History json.RawMessage `json:"history"`
}

// errSyntax quotes nothing, since a record holds digests.
var errSyntax = errors.New("it does not parse")

func parseSource(encoded json.RawMessage) (record, error) {
	var named struct{ Source checks.Object }
	switch {
	case json.Unmarshal(encoded, &named) != nil || bytes.ContainsRune(encoded, '\n'):
		return record{}, errSyntax
	case !named.Source.Kind.IsSource() || named.Source.Namespace == "" || named.Source.Name == "":
		return record{}, errors.New("it names no source")
	}
	return record{subject: named.Source, encoded: encoded}, nil
}

func parseHistory(encoded json.RawMessage) (record, error) {
	var history History
	if json.Unmarshal(encoded, &history) != nil {
		return record{}, errSyntax
	}
	return record{history.Workload, encoded, &history}, history.validate()
}

func (h History) validate() error {
	switch workload := h.Workload; {
	case !workload.Kind.IsWorkload() || workload.Namespace == "" || workload.Name == "":
		return errors.New("it names no workload")
	case slices.ContainsFunc(h.Attempts, incomplete):
		return errors.New("it is not a whole history")
	}
	return nil
}

// historyRecord refuses what parseHistory would, since one such line makes the whole ledger unusable.
func historyRecord(history History) (record, error) {
	encoded, err := json.Marshal(history)
	// A workload with hundreds of sources that is restarted all day would outgrow any shard.
	for err == nil && len(encoded) > shardBudget && len(history.Attempts) > 1 {
		history.Attempts = history.Attempts[1:]
		encoded, err = json.Marshal(history)
	}
	err = cmp.Or(err, history.validate())
	if err != nil {
		return record{}, fmt.Errorf("the record of %s cannot be stored: %w", history.Workload, err)
	}
	return record{history.Workload, encoded, &history}, nil
}

// CheckSource returns why a source's record cannot be stored, or nil.
func CheckSource(source checks.Object, encoded json.RawMessage) error {
	parsed, err := parseSource(encoded)
	switch {
	case err != nil:
	case parsed.subject != source:
		err = errors.New("it names another source")
	case len(encoded) > shardBudget:
		err = fmt.Errorf("it has %d bytes, and may have %d", len(encoded), shardBudget)
	default:
		return nil
	}
	return fmt.Errorf("the record of %s cannot be stored: %w", source, err)
}

func incomplete(a Attempt) bool {
	return !slices.Contains([]State{Intended, Rolling, Done, Halting, Reverted, Closed}, a.State) ||
		len(a.Causes) == 0 || a.State == Halting && a.Failure == nil || (a.Eviction == nil) == (len(a.Labels) == 0)
}

// compressors are reused, since each takes a megabyte, and a rollout writes its shard several times.
var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // Only an unknown level fails.
	return zip
}}

// encodeShard returns the data of a Secret that holds records.
func encodeShard(records checks.Records) (map[string][]byte, error) {
	var packed bytes.Buffer
	zip := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zip)
	zip.Reset(&packed)
	format := 2
	for _, subject := range slices.SortedFunc(maps.Keys(records), checks.Object.Compare) {
		if subject.Kind.IsOwner() || subject.Kind == checks.ProviderClass {
			format = Format
		}
		field := "history"
		if subject.Kind.IsSource() {
			field = "source"
		}
		if _, err := fmt.Fprintf(zip, "{%q:%s}\n", field, []byte(records[subject])); err != nil {
			return nil, err
		}
	}
	if err := zip.Close(); err != nil {
		return nil, err
	}
	return map[string][]byte{formatKey: []byte(strconv.Itoa(format)), recordsKey: packed.Bytes()}, nil
}

// decodeShard calls each for every record. Its errors quote none of the data.
func decodeShard(data map[string][]byte, each func(record)) error {
	switch format, err := strconv.Atoi(string(bytes.TrimSpace(data[formatKey]))); {
	case err != nil || format < 1:
		return fmt.Errorf("%w: it has no format version", ErrDamaged)
	case format > Format:
		return fmt.Errorf("%w, in format %d; this one knows up to %d", ErrNewer, format, Format)
	}
	var text []byte
	zip, err := gzip.NewReader(bytes.NewReader(data[recordsKey]))
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(zip, maxInflated+1))
	}
	if err != nil || len(text) > maxInflated {
		return fmt.Errorf("%w: %s does not unpack", ErrDamaged, recordsKey)
	}
	n := 0
	for text := range bytes.Lines(text) {
		n++
		r, err := parseLine(text)
		if err != nil {
			return fmt.Errorf("%w: record %d: %w", ErrDamaged, n, err)
		}
		each(r)
	}
	return nil
}

func parseLine(text []byte) (record, error) {
	var l line
	switch {
	case json.Unmarshal(text, &l) != nil || !bytes.HasSuffix(text, []byte("\n")):
		return record{}, errSyntax
	case (l.Source == nil) == (l.History == nil):
		return record{}, errors.New("it is neither a source nor a history")
	case l.Source != nil:
		return parseSource(l.Source)
	}
	return parseHistory(l.History)
}
