package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// filled repeats item until the text is as large as a config may be.
func filled(head, item, tail string) string {
	return head + strings.Repeat(item, (MaxSize-len(head)-len(tail))/len(item)) + tail
}

const (
	probeHead  = "sidecars: [{workload: a/ds/b, container: c, expect: ["
	objectHead = "webhooks: [{target: crd/a, probe: {resource: a, " +
		"object: {apiVersion: v1, kind: A, metadata: {name: a}, spec: "
	objectTail   = "}}}]"
	tooManyItems = "and the limit is 300000"
)

func TestDenseConfigIsRefusedByTheTrueLimitInLittleMemory(t *testing.T) {
	for name, test := range map[string]struct{ text, want string }{
		"a flow list":         {filled("namespaces: [", "a,", "a]"), tooManyItems},
		"a flow mapping":      {filled("{", "a,", "a}"), tooManyItems},
		"a block list":        {filled("sidecars:\n", "-\n", ""), tooManyItems},
		"Unicode line breaks": {filled("sidecars:\n", "-\u0085", ""), tooManyItems},
		"a block mapping":     {filled("", "a:\n", ""), tooManyItems},
		"explicit keys":       {filled("", "?\n", ""), tooManyItems},
		"nested lists":        {filled("[", strings.Repeat("[", 50)+strings.Repeat("]", 50)+",", "]"), tooManyItems},
		"JSON":                {filled(`{"namespaces":[`, `"a",`, `"a"]}`), tooManyItems},
		"a long pattern":      {filled(probeHead+"{log: {}, matches: '", "(a|b)*", "'}]}]"), "and the limit is 16384"},
		"a pattern that repeats": {
			probeHead + "{log: {}, matches: '" + strings.Repeat("a{1000}", 2000) + "'}, {log: {}, matches: b}]}]",
			"exceed 500000 characters in all",
		},
		"a deeply nested manifest": {
			objectHead + strings.Repeat("[", 200) + strings.Repeat("]", 200) + objectTail,
			"nested more than 100 levels deep",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err := Parse("f", []byte(test.text))
			runtime.ReadMemStats(&after)

			require.ErrorContains(t, err, test.want)
			assert.NotContains(t, err.Error(), "alias")
			assert.NotContains(t, err.Error(), "\n", "one mistake gives one error")
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16*MaxSize), "bytes allocated")
		})
	}
}

func TestItemLimitIsExact(t *testing.T) {
	// The key and the bracket count as one each.
	list := func(items int) []byte { return []byte("namespaces: [" + strings.Repeat("a,", items-2) + "a]") }
	_, err := Parse("f", list(maxItems))
	assert.NoError(t, err)
	_, err = Parse("f", list(maxItems+1))
	assert.ErrorContains(t, err, "it has 300001 keys, list items and comments")
}

func TestLargeRealisticConfigLoads(t *testing.T) {
	var text strings.Builder
	text.WriteString("caBundles:\n")
	bundles := 0
	for ; text.Len() < MaxSize-200; bundles++ {
		fmt.Fprintf(&text, "  - target: validatingwebhookconfiguration/policy-%d\n", bundles)
		fmt.Fprintf(&text, "    secret: team-%d/policy-tls\n    restartStale: true\n", bundles)
	}
	assert.Len(t, parse(t, text.String()).CABundles, bundles)
}

func TestLimitOnExpansionSparesAConfigWithNoAlias(t *testing.T) {
	var keys strings.Builder
	for i := range maxValues/3 + 1 {
		fmt.Fprintf(&keys, "\n        k%d: v", i)
	}
	parse(t, `webhooks:
- target: crd/a
  probe:
    resource: a
    object:
      apiVersion: v1
      kind: A
      metadata: {name: a}
      data:`+keys.String())
}

func TestReportEndsAfterAHundredErrors(t *testing.T) {
	lines := func(errors int) []string {
		_, err := Parse("f", []byte("namespaces:\n"+strings.Repeat("- Shop\n", errors)))
		require.Error(t, err)
		return strings.Split(err.Error(), "\n")
	}
	assert.Len(t, lines(100), 100)
	assert.Equal(t, []string{"f: there are more errors than these 100"}, lines(5000)[100:])
}
