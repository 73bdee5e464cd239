package ledger

import (
	"maps"
	"slices"
	"strconv"

	"github.com/driftmend/driftmend/checks"
)

// shard is one Secret. A record lives in any shard with room. When it outgrows
// that, it moves to a higher one, which is written first; so after a crash in
// between, the higher copy is the right one.
type shard struct {
	resourceVersion string
	records         checks.Records
	size            int
	dirty           bool
}

func shardName(index int) string { return Name + "-" + strconv.Itoa(index) }

func (s *shard) put(r record) {
	s.records[r.subject] = r.encoded
	s.size += len(r.encoded)
	s.dirty = true
}

// shards holds a ledger's shards by their number.
type shards map[int]*shard

// holding returns the shard that holds a record, or nil.
func (all shards) holding(subject checks.Object) *shard {
	for _, s := range all {
		if s.records[subject] != nil {
			return s
		}
	}
	return nil
}

// remove returns the number of the shard that held a record, or 0.
func (all shards) remove(subject checks.Object) int {
	for index, s := range all {
		if encoded, held := s.records[subject]; held {
			delete(s.records, subject)
			s.size -= len(encoded)
			s.dirty = true
			return index
		}
	}
	return 0
}

// put replaces a record. One with no content is only removed.
func (all shards) put(r record) {
	for index := all.remove(r.subject); r.encoded != nil; index++ {
		if all[index] == nil {
			all[index] = &shard{records: checks.Records{}}
		}
		if s := all[index]; s.size == 0 || s.size+len(r.encoded) <= shardTarget {
			s.put(r)
			return
		}
	}
}

// changed returns the shards that must be written, the highest first.
func (all shards) changed() []int {
	indexes := slices.Sorted(maps.Keys(all))
	slices.Reverse(indexes)
	return slices.DeleteFunc(indexes, func(index int) bool { return !all[index].dirty })
}
