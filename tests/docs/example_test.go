package docs

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
)

// The check that docs/contributing/architecture.md shows is compiled here.
var _ = New

type check struct{ service checks.Object }

func New(service checks.Object) checks.Check { return check{service} }

func (check) Name() string { return "load-balancer" }

func (c check) Needs(checks.Scope) (needs checks.Needs) {
	needs.Read(c.service)
	return needs
}

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	finding := checks.Finding{Object: c.service}
	switch service, err := checks.Get[corev1.Service](ctx, env.Cluster, c.service); {
	case err != nil:
		finding = finding.Unobserved(err)
	case len(service.Status.LoadBalancer.Ingress) == 0:
		finding = finding.With(checks.Drifted, "NoAddress", "it has no address").WithHint("see its Events")
	default:
		finding = finding.With(checks.OK, checks.ReasonHealthy, "it has an address")
	}
	return checks.Result{Findings: []checks.Finding{finding}}
}
