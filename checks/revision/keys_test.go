package revision

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

func TestAWideSourceStillDatesTheKeysThatAreNamed(t *testing.T) {
	content := source.Source{Object: db, Exists: true, ResourceVersion: "1", Data: map[string][]byte{"named": nil}}
	for i := range 2 * maxKeys {
		content.Data[strconv.Itoa(i)] = nil
	}
	used := sets.New("named", apps.WholeSource)
	before, _ := remember(sourceRecord{}, content, used, used, time.Now())

	content.ResourceVersion, content.Data["7"] = "2", []byte("changed")
	after, _ := remember(before, content, used, used, time.Now())

	assert.Equal(t, used, sets.KeySet(after.Keys))
	assert.Equal(t, before.Keys["named"], after.Keys["named"])
	assert.True(t, after.Keys[apps.WholeSource].Value.Witnessed)
}

// Other workloads come and go, and name keys of the same source, while one pod uses the key "z".
func TestHoweverWideASourceGrowsItsRecordIsBoundedAndNoChangeIsLost(t *testing.T) {
	wideLooks := 0
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			record  sourceRecord
			changed string
		)
		content := source.Source{Object: db, Exists: true, Data: map[string][]byte{"z": nil}}
		u := use{source: db, key: "z", needsKey: true}
		for step := range 12 {
			if content.ResourceVersion = strconv.Itoa(step + 1); step > 0 && random.IntN(3) == 0 {
				content.Data["z"], changed = []byte(content.ResourceVersion), content.ResourceVersion
			}
			used := sets.New(u.key)
			for i := range random.IntN(2) * 2 * maxKeys {
				used.Insert(strconv.Itoa(i))
			}
			if random.IntN(2) == 0 {
				used.Insert(apps.WholeSource)
			}
			referenced := []sets.Set[string]{used, nil}[random.IntN(2)]

			v := newSourceState(record, content, used, referenced, time.Now())

			where, mark := fmt.Sprintf("seed %d, step %d", seed, step), dependency{sourceState: v}.mark(u)
			require.LessOrEqual(t, len(v.record.Keys), maxKeys+1, where)
			require.Equal(t, changed != "", mark.Witnessed, where)
			require.False(t, isLater(changed, mark.Version), where)
			once := newSourceState(v.record, content, used, referenced, time.Now())
			twice := newSourceState(once.record, content, used, referenced, time.Now())
			require.False(t, twice.updated, "%s: it keeps changing", where)
			if record = v.record; record.Wide {
				wideLooks++
			}
		}
	}
	require.Greater(t, wideLooks, 50)
}

func TestFlappingIsOnlyWhatGoesBackAndForth(t *testing.T) {
	for _, test := range []struct{ writers, values, want string }{
		{"aaaa", "1234", ""},
		{"abaa", "1234", ""},
		{"aba", "121", ""},
		{"cabab", "12345", "a and b take turns"},
		{"aaaa", "1212", "between two values"},
	} {
		record := sourceRecord{Source: db}
		for i := range test.writers {
			record.Revisions = withRevision(record, source.Source{
				Exists: true, DataWriter: test.writers[i : i+1], Data: map[string][]byte{"k": {test.values[i]}},
			})
		}
		if got := flapping(record); assert.Equal(t, test.want == "", got == nil, test) && got != nil {
			assert.Contains(t, got.How, test.want)
		}
	}
}
