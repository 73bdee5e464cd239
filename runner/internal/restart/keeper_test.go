package restart

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

func TestAWatchersRestartWaitsOnlyForTheRecordsOfItsOwnNamespace(t *testing.T) {
	noisy, quiet := checks.Object{Kind: checks.Secret, Namespace: "noisy"},
		checks.Object{Kind: checks.Secret, Namespace: "quiet"}
	due := func(limits repair.Limits) []checks.Object {
		k := newKeeper(nil, "ops", findings.NewStore(findings.Options{Limits: limits}))
		pick := k.beside(slices.Values([]checks.Object{quiet.Sibling(checks.Deployment, "web")}))
		return slices.SortedFunc(maps.Keys(pick(checks.Records{noisy: nil, quiet: nil})), checks.Object.Compare)
	}

	assert.Equal(t, []checks.Object{quiet}, due(repair.Limits{}))
	assert.Equal(t, []checks.Object{noisy, quiet}, due(repair.Limits{Deadline: time.Now()}), "a run that ends")
}
