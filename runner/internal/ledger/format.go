package ledger

import (
	"bytes"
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

// Format is the version of the stored form that this release writes.
const Format = 2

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

// record is what one line of a shard holds. Exactly one field is set.
type record struct {
	Source  *checks.SourceRecord
	History *History
}

// subject is unique to a record, since no source is a workload.
func (r record) subject() checks.Object {
	if r.Source != nil {
		return r.Source.Source
	}
	return r.History.Workload
}

func (r record) validate() error {
	switch {
	case (r.Source == nil) == (r.History == nil):
		return errors.New("it is neither a source nor a history")
	case r.subject().Name == "" || r.subject().Namespace == "":
		return errors.New("it names no object")
	case r.Source != nil && (len(r.Source.Salt) == 0 || !slices.Contains([]checks.Kind{checks.Secret, checks.ConfigMap}, r.subject().Kind)):
		return errors.New("it is not a whole source")
	case r.History != nil && (!slices.Contains(checks.WorkloadKinds(), r.subject().Kind) || slices.ContainsFunc(r.History.Attempts, incomplete)):
		return errors.New("it is not a whole history")
	}
	return nil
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

// encodeShard returns the data of a Secret that holds lines.
func encodeShard(lines map[checks.Object][]byte) (map[string][]byte, error) {
	var packed bytes.Buffer
	zip := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zip)
	zip.Reset(&packed)
	for _, subject := range slices.SortedFunc(maps.Keys(lines), checks.Object.Compare) {
		if _, err := zip.Write(lines[subject]); err != nil {
			return nil, err
		}
	}
	if err := zip.Close(); err != nil {
		return nil, err
	}
	return map[string][]byte{formatKey: []byte(strconv.Itoa(Format)), recordsKey: packed.Bytes()}, nil
}

// encodeRecord refuses a record that decodeShard would, since one such line makes the whole ledger unusable.
func encodeRecord(r record) ([]byte, error) {
	if err := r.validate(); err != nil {
		return nil, fmt.Errorf("the record of %s cannot be stored: %w", r.subject(), err)
	}
	line, err := json.Marshal(storeRecord(r))
	if err != nil {
		return nil, fmt.Errorf("the record of %s cannot be stored: %w", r.subject(), err)
	}
	return append(line, '\n'), nil
}

// CheckSource returns why a source's record cannot be stored, or nil.
func CheckSource(source checks.SourceRecord) error {
	line, err := encodeRecord(record{Source: &source})
	if len(line) > shardBudget {
		return fmt.Errorf("the record of %s cannot be stored: it has %d bytes, and may have %d", source.Source, len(line), shardBudget)
	}
	return err
}

// sourceLine is one source's record as a shard stores it. It always parses, since
// decodeShard has validated it or encodeRecord has made it.
type sourceLine []byte

// Load implements checks.LazyRecord.
func (line sourceLine) Load() checks.SourceRecord {
	var stored storedRecord
	if json.Unmarshal(line, &stored) != nil {
		panic("a record that the ledger holds does not parse")
	}
	return stored.Source.load()
}

// LoadAll decodes every record.
func LoadAll(lazy map[checks.Object]checks.LazyRecord) map[checks.Object]checks.SourceRecord {
	records := make(map[checks.Object]checks.SourceRecord, len(lazy))
	for source, record := range lazy {
		records[source] = record.Load()
	}
	return records
}

// decodeShard calls each for every record, with its line. Its errors quote none
// of the data, which holds digests.
func decodeShard(data map[string][]byte, each func(record, []byte)) error {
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
	for line := range bytes.Lines(text) {
		n++
		var stored storedRecord
		if json.Unmarshal(line, &stored) != nil || !bytes.HasSuffix(line, []byte("\n")) {
			return fmt.Errorf("%w: record %d does not parse", ErrDamaged, n)
		}
		r := stored.load()
		if err := r.validate(); err != nil {
			return fmt.Errorf("%w: record %d: %w", ErrDamaged, n, err)
		}
		// Without the copy, one record that never changes would keep the whole text in memory.
		each(r, bytes.Clone(line))
	}
	return nil
}
