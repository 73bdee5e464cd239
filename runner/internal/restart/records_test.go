package restart

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

var db = checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "db"}

func openedCoordinator() *Coordinator {
	c := New(Options{})
	c.keeper.records.take(nil, nil)
	c.keeper.records.open(nil)
	return c
}

// observing returns the memory of an observation that has read the records.
func observing(t *testing.T, c *Coordinator) *Memory {
	memory := c.Memory("revision", true)
	_, err := memory.Records(t.Context(), db.Namespace)
	require.NoError(t, err)
	return memory
}

func remembering(record string) checks.Result {
	return checks.Result{Remember: checks.Records{db: []byte(record)}}
}

func TestOnlyTheFirstOfTwoObservationsDatesAChange(t *testing.T) {
	c := openedCoordinator()
	first, second, third := observing(t, c), observing(t, c), observing(t, c)
	judged := checks.Finding{}
	judged.Inputs = []checks.Input{{Source: db}}

	assert.True(t, first.Accept(remembering("first")))
	assert.False(t, second.Accept(remembering("second")))
	assert.False(t, third.Accept(checks.Result{Findings: []checks.Finding{judged}}))

	changes, _ := c.keeper.records.changes()
	assert.Equal(t, remembering("first").Remember, changes)
}

func TestARecordThatChangesWhileItIsBeingStoredIsNotLost(t *testing.T) {
	c := openedCoordinator()
	records := c.keeper.records
	require.True(t, observing(t, c).Accept(remembering("first")))
	storing, _ := records.changes()

	require.True(t, observing(t, c).Accept(remembering("second")))
	records.stored(storing)

	left, _ := records.changes()
	assert.Equal(t, remembering("second").Remember, left)
	records.stored(left)
	left, _ = records.changes()
	assert.Empty(t, left)
}

func TestAnotherRunsRecordWinsOverOneThatWasNotStored(t *testing.T) {
	c := openedCoordinator()
	require.True(t, observing(t, c).Accept(remembering("ours")))

	c.keeper.records.take(remembering("theirs").Remember, []checks.Object{db})

	records, err := c.Memory("revision", true).Records(t.Context(), metav1.NamespaceAll)
	require.NoError(t, err)
	assert.Equal(t, remembering("theirs").Remember, records)
	changes, _ := c.keeper.records.changes()
	assert.Empty(t, changes)
}
