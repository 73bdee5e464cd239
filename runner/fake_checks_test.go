package runner

import (
	"context"
	"encoding/base64"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
)

func (c *fakeCluster) runner(options Options, all ...checks.Check) *Runner {
	options.Checks = all
	return &Runner{options: options.withDefaults(), client: c, watches: c}
}

// fakeCheck judges each of its objects by itself.
type fakeCheck struct {
	name    string
	needs   checks.Needs
	objects []checks.Object
	judge   func(context.Context, checks.Env, checks.Finding) checks.Finding
}

func (c fakeCheck) Name() string                    { return c.name }
func (c fakeCheck) Needs(checks.Scope) checks.Needs { return c.needs }

func (c fakeCheck) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

func (c fakeCheck) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	wanted := slices.DeleteFunc(slices.Clone(c.objects), func(object checks.Object) bool {
		return !env.Scope.Wants(object)
	})
	parallel.Each(wanted, func(object checks.Object) {
		deliver(checks.Result{Findings: []checks.Finding{c.judge(ctx, env, checks.Finding{Object: object})}})
	})
}

// slowed has the check take as long over each object as delay says.
func (c fakeCheck) slowed(delay func(checks.Object) time.Duration) fakeCheck {
	judge := c.judge
	c.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
		if err := pause(ctx, delay(finding.Object)); err != nil {
			return finding.Unobserved(err)
		}
		return judge(ctx, env, finding)
	}
	return c
}

func (c *fakeCluster) setBundle(name, bundle string) checks.Object {
	return c.Put(&apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: apiregistrationv1.APIServiceSpec{CABundle: []byte(bundle)},
	})
}

func servesRight() string { return "right" }

// bundleCheck wants the caBundle of each API to be what a Service in the namespace "backend" serves.
func bundleCheck(served func() string, apis ...checks.Object) fakeCheck {
	c := fakeCheck{name: "bundle", objects: apis}
	c.needs.Urgent, c.needs.Searches = true, []checks.Object{{Kind: checks.APIService}}
	c.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
		finding.DependsOn = []checks.Object{{Kind: checks.Service, Namespace: "backend", Name: "api"}}
		api, err := checks.Get[apiregistrationv1.APIService](ctx, env.Cluster, finding.Object)
		switch {
		case err != nil:
			return finding.Unobserved(err)
		case string(api.Spec.CABundle) == served():
			return finding.With(checks.OK, checks.ReasonHealthy, "it is right")
		}
		finding = finding.With(checks.Drifted, "WrongBundle", "it is wrong")
		finding.Repairs = []checks.Repair{{Name: "patch", Action: checks.Patch{
			Object: finding.Object, ResourceVersion: api.ResourceVersion, Path: "/spec/caBundle",
			Value: base64.StdEncoding.EncodeToString([]byte(served())),
		}}}
		return finding
	}
	return c
}

var rotation = []checks.Input{
	{Source: checks.Object{Kind: checks.Secret, Namespace: "backend", Name: "db"}, Version: "2"},
}

// restartCheck wants each workload to have been rolled once.
func restartCheck(causes []checks.Input, workloads ...checks.Object) fakeCheck {
	wanted := map[string]string{checks.LabelPrefix + "db": "2"}
	return fakeCheck{name: "restart", needs: checks.Needs{Restarts: true}, objects: workloads,
		judge: func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
			workload, err := apps.In(env).Get(ctx, finding.Object)
			if err != nil {
				return finding.Unobserved(err)
			}
			finding.UID, finding.Inputs = workload.UID, causes
			if apps.HasLabels(workload.Template.Labels, wanted) {
				return finding.With(checks.OK, checks.ReasonHealthy, "it is current")
			}
			finding = finding.With(checks.Drifted, "Stale", "it is stale")
			restart := checks.Restart{Workload: workload.Object, Labels: wanted, Inputs: causes}
			finding.Repairs = []checks.Repair{{Name: "roll", Action: restart}}
			return finding
		}}
}

// verdicts counts findings by status and reason.
func verdicts(report Report) map[string]int {
	counts := map[string]int{}
	for _, finding := range report.Findings {
		counts[string(finding.Status)+"/"+string(finding.Reason)]++
	}
	return counts
}

// every is a schedule.
func every(period time.Duration) func(time.Time) time.Time {
	return func(now time.Time) time.Time { return now.Add(period) }
}
