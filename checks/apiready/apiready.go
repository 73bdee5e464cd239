// Package apiready checks that an aggregated API or a webhook really answers, from
// pods that run the current template. It repairs nothing: it is the deploy gate.
package apiready

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/apiprobe"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// Name is the check's name.
const Name = "api-ready"

// The reasons of this check's own findings.
const (
	// ReasonVersionMismatch means that half of an upgrade has been applied.
	ReasonVersionMismatch checks.Reason = "VersionMismatch"
	ReasonNoWebhooks      checks.Reason = "NoWebhooks"
	ReasonCallFailed      checks.Reason = "WebhookCallFailed"
	ReasonProbeUnexpected checks.Reason = "ProbeAnswerUnexpected"
	ReasonProbeInvalid    checks.Reason = "ProbeInvalid"
)

// recovery is how long the API server may take to act on a repaired bundle.
const recovery = 10 * time.Second

// API is an aggregated API that must answer.
type API struct {
	// APIService is the name of the APIService.
	APIService string `json:"apiService"`
	// Workload serves the API. Its rollout must be complete and its old pods gone.
	Workload *conf.WorkloadRef `json:"workload,omitempty"`
	// VersionAnnotation must have the same value on the APIService and the workload.
	VersionAnnotation string `json:"versionAnnotation,omitempty"`
	// Optional skips an absent APIService or workload, as on a first install.
	Optional bool `json:"optional,omitempty"`
}

// Validate implements conf.Validator.
func (a API) Validate() (problems []conf.Problem) {
	if len(validation.IsDNS1123Subdomain(a.APIService)) > 0 {
		problems = append(problems, conf.Problem{
			Key: "apiService", Message: fmt.Sprintf("%q is not an APIService name such as v1beta1.metrics.k8s.io", a.APIService),
		})
	}
	if a.VersionAnnotation != "" && a.Workload == nil {
		problems = append(problems, conf.Problem{Key: "versionAnnotation", Message: "needs a workload to compare with"})
	}
	return problems
}

func (a API) object() checks.Object {
	return checks.Object{Kind: checks.APIService, Name: a.APIService}
}

// New returns the check for apis.
func New(apis []API) checks.Check { return NewWithWebhooks(apis, nil) }

// NewWithWebhooks returns the check for apis and webhooks.
func NewWithWebhooks(apis []API, webhooks []Webhook) checks.Check { return check{apis, webhooks} }

type check struct {
	apis     []API
	webhooks []Webhook
}

func (check) Name() string { return Name }

func (c check) webhooksInScope(scope checks.Scope) []Webhook {
	return slices.DeleteFunc(slices.Clone(c.webhooks), func(w Webhook) bool {
		return !scope.Wants(checks.Object(w.Target)) || w.Workload != nil && !scope.Allows(w.Workload.Namespace)
	})
}

func (c check) inScope(scope checks.Scope) []API {
	return slices.DeleteFunc(slices.Clone(c.apis), func(api API) bool {
		return !scope.Wants(api.object()) || api.Workload != nil && !scope.Allows(api.Workload.Namespace)
	})
}

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

// Stream implements checks.Streamer.
func (c check) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	// Several entries of the config may be about one object.
	entries := map[checks.Object][]func() []checks.Finding{}
	for _, api := range c.inScope(env.Scope) {
		entries[api.object()] = append(entries[api.object()], func() []checks.Finding {
			return []checks.Finding{observe(ctx, env, api)}
		})
	}
	backends := backend.ObserverOf(env)
	for _, w := range c.webhooksInScope(env.Scope) {
		target := checks.Object(w.Target)
		entries[target] = append(entries[target], func() []checks.Finding { return observeWebhook(ctx, env, backends, w) })
	}
	parallel.Each(slices.Collect(maps.Values(entries)), func(ofOneObject []func() []checks.Finding) {
		findings := parallel.Map(ofOneObject, func(observe func() []checks.Finding) []checks.Finding { return observe() })
		deliver(checks.Result{Findings: slices.Concat(findings...)})
	})
}

func observe(ctx context.Context, env checks.Env, api API) checks.Finding {
	finding := checks.Finding{Object: api.object()}
	service, err := checks.Get[apiregistrationv1.APIService](ctx, env.Cluster, finding.Object)
	if err != nil {
		return finding.Unread(finding.Object, err, api.Optional)
	}
	if checks.Ignored(service.Annotations) {
		return finding.Ignoring(finding.Object, service.Annotations)
	}
	finding.UID = service.UID
	if to := service.Spec.Service; to != nil {
		finding.DependsOn = []checks.Object{{Kind: checks.Service, Namespace: to.Namespace, Name: to.Name}}
	}
	var rollout apps.Rollout
	if api.Workload != nil {
		finding.Entry, finding.DependsOn = api.Workload.String(), append(finding.DependsOn, checks.Object(*api.Workload))
		if rollout, err = apps.In(env).RolloutOf(ctx, checks.Object(*api.Workload)); err != nil {
			return finding.Unread(checks.Object(*api.Workload), err, api.Optional)
		}
	}
	outcome, err := apiprobe.Probe(ctx, env.Cluster, service)
	if err != nil {
		return finding.Unobserved(err)
	}
	return judge(finding, api.VersionAnnotation, service.Annotations, rollout, outcome, time.Now())
}

// judge takes a rollout with no Workload when the config names none.
func judge(
	finding checks.Finding, versionKey string, annotations map[string]string,
	rollout apps.Rollout, outcome apiprobe.Outcome, now time.Time,
) checks.Finding {
	finding.Evidence = outcome.Evidence
	switch workload := rollout.Workload; {
	case outcome.Reason != "":
		finding = finding.With(checks.Drifted, outcome.Reason, "requests fail: "+outcome.Cause).WithHint(outcome.Hint)
		finding.Await = recovery
	case versionKey != "" &&
		(annotations[versionKey] == "" || annotations[versionKey] != workload.Annotations[versionKey]):
		return finding.With(checks.Drifted, ReasonVersionMismatch, fmt.Sprintf("%s is %q on the APIService and %q on %s",
			versionKey, annotations[versionKey], workload.Annotations[versionKey], workload.Object)).
			WithHint("finish the upgrade, so that both carry the same version")
	default:
		finding = finding.With(checks.OK, checks.ReasonHealthy, "the API answers")
	}
	return withRollout(finding, rollout, now)
}

// withRollout holds back a good answer while the workload's pods are being replaced.
func withRollout(finding checks.Finding, rollout apps.Rollout, now time.Time) checks.Finding {
	if rollout.Workload == nil {
		return finding
	}
	remaining := rollout.Remaining(rollout.Workload.Desired, 0, now)
	if remaining == "" {
		return finding
	}
	remaining = fmt.Sprintf("%s is not rolled out: %s", rollout.Workload.Object, remaining)
	if !finding.Status.Healthy() {
		finding.Message = prose.Clauses(finding.Message, remaining)
		return finding
	}
	finding = finding.With(checks.Pending, checks.ReasonRolloutInProgress, remaining).
		WithHint("the answer may come from a pod that is about to go; driftmend wait waits for the rollout")
	finding.Await = recovery
	return finding
}
