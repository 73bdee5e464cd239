package revision

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks/apps"
)

func TestWhereAnImmutableSourcesOldContentLivesOn(t *testing.T) {
	remade := time.Now()
	older := func(node string) *apps.Pod { return &apps.Pod{Node: node, Created: remade.Add(-time.Hour)} }
	newer := func(node string) *apps.Pod {
		return &apps.Pod{Node: node, Created: remade.Add(time.Minute)}
	}
	type pods = []*apps.Pod
	for name, test := range map[string]struct {
		surges bool
		// looks are the pods that each look finds.
		looks []pods
		want  []string
	}{
		"the new pod joins the old": {true, []pods{{older("a")}, {newer("a")}}, []string{"a"}},
		"it lands elsewhere":        {true, []pods{{older("a")}, {newer("b")}}, nil},
		"the old one goes first":    {false, []pods{{older("a")}, {newer("a")}}, nil},
		"but has a sibling on its node": {
			false, []pods{{older("a"), older("a")}, {newer("a"), newer("a")}}, []string{"a"},
		},
		"the node was seen without any":       {true, []pods{{older("a")}, {}, {newer("a")}}, nil},
		"a deploy came before the first look": {true, []pods{{newer("b")}}, []string{"b"}},
	} {
		v := &sourceState{
			record: sourceRecord{Source: db, Latest: sourceMark{Serial: 1, Version: "2"}, Remade: &remaking{At: remade}},
		}
		for _, found := range test.looks {
			if v.record.Remade != nil {
				v.followRemade([]apps.Selection{{Workload: &apps.Workload{Surges: test.surges}, Pods: found}}, true)
			}
			v.storedSerial = 1
		}
		var got []string
		if v.record.Remade != nil {
			got = v.record.Remade.Nodes
		}
		assert.Equal(t, test.want, got, name)
	}
}
