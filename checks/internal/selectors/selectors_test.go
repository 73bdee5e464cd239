package selectors

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestMerge(t *testing.T) {
	numbered := func(format string, count int) (texts []string) {
		for i := range count {
			texts = append(texts, fmt.Sprintf(format, i))
		}
		return texts
	}
	for name, test := range map[string]struct{ selectors, want []string }{
		"one is sent as it is": {[]string{"app=a,tier notin (db)"}, []string{"app=a,tier notin (db)"}},
		"the same keys":        {[]string{"app=a,tier=web", "app=b,tier=web"}, []string{"app in (a,b),tier in (web)"}},
		"different keys":       {[]string{"app=a", "name=b", "app=c"}, []string{"app in (a,c)", "name=b"}},
		"only expressions":     {[]string{"app in (a)", "app in (b)"}, []string{"app in (a)", "app in (b)"}},
		"too many selectors":   {numbered("app=a%d", maxSelectors+1), []string{""}},
		"too many lists":       {numbered("key%d=a", maxLists+1), []string{""}},
	} {
		var selectors []*metav1.LabelSelector
		for _, text := range test.selectors {
			selector, err := metav1.ParseToLabelSelector(text)
			require.NoError(t, err)
			selectors = append(selectors, selector)
		}
		var got []string
		for _, list := range Merge(selectors) {
			got = append(got, list.Selector)
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestEachSelectorGetsExactlyItsObjects(t *testing.T) {
	random, matches := rand.New(rand.NewPCG(1, 0)), 0
	randomLabels := func() labels.Set {
		set := labels.Set{}
		for _, key := range []string{"a", "b", "c"} {
			if n := random.IntN(5); n < 3 {
				set[key] = []string{"", "x", "y"}[n]
			}
		}
		return set
	}
	for range 2000 {
		object, selectors := randomLabels(), make([]*metav1.LabelSelector, 1+random.IntN(20))
		var want, got []int
		for i := range selectors {
			selectors[i] = &metav1.LabelSelector{MatchLabels: randomLabels()}
			if random.IntN(3) == 0 {
				selectors[i].MatchExpressions = []metav1.LabelSelectorRequirement{
					{Key: "c", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"x"}},
				}
			}
			exact, err := metav1.LabelSelectorAsSelector(selectors[i])
			require.NoError(t, err)
			if exact.Matches(object) {
				want = append(want, i)
			}
		}
		for _, list := range Merge(selectors) {
			sent, err := labels.Parse(list.Selector)
			require.NoError(t, err)
			if sent.Matches(object) {
				got = append(got, list.Matching(object)...)
			}
		}
		require.ElementsMatch(t, want, got, "%v in %v", object, selectors)
		matches += len(want)
	}
	require.Greater(t, matches, 1000, "the selectors must match some objects")
}
