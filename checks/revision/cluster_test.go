package revision

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// testCluster is a cluster in memory with its ledger. It implements checks.Memory.
type testCluster struct {
	inmemory.Cluster
	records checks.Records
	// onRecords, if set, is called when the records are read.
	onRecords func()
}

func (c *testCluster) Records(_ context.Context, namespace string) (checks.Records, error) {
	if c.onRecords != nil {
		c.onRecords()
	}
	records := maps.Clone(c.records)
	maps.DeleteFunc(records, func(source checks.Object, _ json.RawMessage) bool {
		return namespace != "" && source.Namespace != namespace
	})
	return records, nil
}

// forgotten returns the sources whose records a result drops.
func forgotten(result checks.Result) (sources []checks.Object) {
	for source, record := range result.Remember {
		if record == nil {
			sources = append(sources, source)
		}
	}
	return sources
}

func (*testCluster) Keeps() bool { return true }

func (*testCluster) Standing(checks.Input, []byte) checks.Standing { return checks.Standing{} }

func (c *testCluster) optIn(namespace, name string) inmemory.App {
	app := c.AddApp(namespace, name)
	app.Deployment.Annotations = map[string]string{OptInAnnotation: "true"}
	return app
}

func (c *testCluster) env(scope checks.Scope) checks.Env {
	return checks.Env{Cluster: &c.Cluster, Cache: &sync.Map{}, Memory: c, Scope: scope}
}

// baseline records every source, and forgets the requests that this took.
func (c *testCluster) baseline(ctx context.Context) {
	c.records = New(Options{}).Observe(ctx, c.env(checks.Scope{})).Remember
	c.Requests()
}

// requestsFor returns the requests since the last call that hold text.
func (c *testCluster) requestsFor(text string) []string {
	return slices.DeleteFunc(c.Requests(), func(request string) bool { return !strings.Contains(request, text) })
}

func changeSecret(app inmemory.App) {
	app.Secret.Data["password"], app.Secret.ResourceVersion = []byte("second"), "2"
}

func secretOf(app inmemory.App) checks.Object { return app.Sibling(checks.Secret, app.Secret.Name) }

func verdictsOf(result checks.Result) (all []string) {
	for _, finding := range result.Findings {
		all = append(all, fmt.Sprintf("%s %s/%s", finding.Object.Name, finding.Status, finding.Reason))
	}
	slices.Sort(all)
	return all
}
