package revision

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// testCluster is a cluster in memory with its ledger. It implements checks.Memory.
type testCluster struct {
	inmemory.Cluster
	records map[checks.Object]checks.SourceRecord
	// onSources, if set, is called when the records are read.
	onSources func()
}

func (c *testCluster) Sources(context.Context) (map[checks.Object]checks.SourceRecord, error) {
	if c.onSources != nil {
		c.onSources()
	}
	return c.records, nil
}

func (*testCluster) Keeps() bool { return true }

func (c *testCluster) optIn(namespace, name string) inmemory.App {
	app := c.AddApp(namespace, name)
	app.Deployment.Annotations = map[string]string{OptInAnnotation: "true"}
	return app
}

func (c *testCluster) env(scope checks.Scope) checks.Env {
	return checks.Env{Cluster: &c.Cluster, Workloads: checks.NewWorkloads(&c.Cluster), Memory: c, Scope: scope}
}

// baseline records every source, and forgets the requests that this took.
func (c *testCluster) baseline(ctx context.Context) {
	records := map[checks.Object]checks.SourceRecord{}
	for _, record := range New(Options{}).Observe(ctx, c.env(checks.Scope{})).Remember {
		records[record.Source] = record
	}
	c.records = records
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
