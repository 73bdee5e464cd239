package ledger

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
)

func golden(t testing.TB) []byte { return frozen(t, "1") }

// frozen returns records as a format stored them. The files must never change.
func frozen(t testing.TB, format string) []byte {
	text, err := os.ReadFile("testdata/format-" + format + ".jsonl")
	require.NoError(t, err)
	return text
}

func shardOf(t testing.TB, format string, text []byte) map[string][]byte {
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err := zip.Write(text)
	require.NoError(t, err)
	require.NoError(t, zip.Close())
	return map[string][]byte{"format": []byte(format), "records.jsonl.gz": packed.Bytes()}
}

// reencode opens a shard, and returns its lines as this release would store them.
func reencode(t testing.TB, data map[string][]byte) (text []byte, err error) {
	err = decodeShard(data, func(r record) {
		if r.history != nil {
			var err error
			r, err = historyRecord(*r.history)
			require.NoError(t, err)
		}
		data, err := encodeShard(checks.Records{r.subject: r.encoded})
		require.NoError(t, err)
		zip, err := gzip.NewReader(bytes.NewReader(data[recordsKey]))
		require.NoError(t, err)
		line, err := io.ReadAll(zip)
		require.NoError(t, err)
		text = append(text, line...)
	})
	return text, err
}

func TestEveryFormatOpensWhole(t *testing.T) {
	for _, format := range []string{"1", "2", "3"} {
		text, err := reencode(t, shardOf(t, format, frozen(t, format)))
		require.NoError(t, err)
		assert.Equal(t, string(frozen(t, format)), string(text))
	}
}

func TestAShardOfFormat1IsWrittenAsFormat2WithAllItsRecords(t *testing.T) {
	l := reopen(t, map[int]*corev1.Secret{0: {Data: shardOf(t, "1", golden(t))}})

	data, err := encodeShard(l.shards[0].records)

	require.NoError(t, err)
	assert.Equal(t, "2", string(data[formatKey]))
	migrated := reopen(t, map[int]*corev1.Secret{0: {Data: data}})
	assert.Equal(t, l.Sources, migrated.Sources)
	assert.Equal(t, l.Histories, migrated.Histories)
	assert.Equal(t, bytes.Count(golden(t), []byte("\n")), len(migrated.Sources)+len(migrated.Histories))
}

// A release that knows only format 2 would call such a shard damaged, and advise deleting it.
func TestAShardWithOwnersOrClassesIsWrittenAsFormat3(t *testing.T) {
	l := reopen(t, map[int]*corev1.Secret{0: {Data: shardOf(t, "3", frozen(t, "3"))}})

	data, err := encodeShard(l.shards[0].records)

	require.NoError(t, err)
	assert.Equal(t, "3", string(data[formatKey]))
}

func TestUnusableShards(t *testing.T) {
	edited := func(old, replacement string) map[string][]byte {
		return shardOf(t, "1", []byte(strings.Replace(string(golden(t)), old, replacement, 1)))
	}
	flipped := shardOf(t, "1", golden(t))
	flipped[recordsKey][len(flipped[recordsKey])-6] ^= 1

	for name, data := range map[string]map[string][]byte{
		"empty":                 nil,
		"no format":             shardOf(t, "", golden(t)),
		"no records":            {formatKey: []byte("1")},
		"a flipped bit":         flipped,
		"cut short":             shardOf(t, "1", golden(t)[:500]),
		"a bomb":                shardOf(t, "1", make([]byte, maxInflated+1)),
		"an unknown record":     edited(`{"source":{"source"`, `{"other":{"source"`),
		"no source":             edited(`{"source":{"source"`, `{"source":{"sauce"`),
		"an unknown state":      edited(`"closed"`, `"ajar"`),
		"a halt with no reason": edited(`"failure"`, `"other"`),
	} {
		_, err := reencode(t, data)
		assert.ErrorIs(t, err, ErrDamaged, name)
		assert.NotContains(t, err.Error(), "digest", name)
	}
	_, err := reencode(t, shardOf(t, strconv.Itoa(Format+1), []byte("anything")))
	assert.ErrorIs(t, err, ErrNewer)
}

func FuzzDecodeShard(f *testing.F) {
	for line := range bytes.Lines(append(golden(f), frozen(f, "2")...)) {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		_, err := reencode(t, map[string][]byte{formatKey: []byte("1"), recordsKey: text})
		require.True(t, err == nil || errors.Is(err, ErrDamaged))

		once, err := reencode(t, shardOf(t, "1", text))
		if err != nil {
			require.ErrorIs(t, err, ErrDamaged)
			return
		}
		twice, err := reencode(t, shardOf(t, "1", once))
		require.NoError(t, err, "what was accepted must open once it is stored again")
		require.Equal(t, string(once), string(twice))
	})
}
