// Package watching holds the scenarios of fix --watch. In none does a scheduled pass follow the first.
package watching

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.ControlPlane, Programs: []string{scenario.Driftmend}})
}

var (
	optIn     = objects.Annotated("driftmend.io/revisions", "true")
	superuser scenario.RunOptions
)

// policy is a healthy webhook, and a config that lists nothing else.
type policy struct {
	webhook *admissionv1.ValidatingWebhookConfiguration
	ca      *pki.Cert
	backend *scenario.LocalBackend
	config  string
}

func newPolicy(s *scenario.Scenario) (p policy) {
	p.ca = pki.NewCA("policy-ca")
	leaf := p.ca.Issue(s.Service("policy").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	p.backend, p.webhook = s.LocalBackend("policy", leaf), objects.ValidatingWebhook(s.Service("policy"), p.ca.PEM())
	s.Create(p.webhook)
	p.config = s.Config("audit: false\nrevisions: {enabled: false}\n"+
		"caBundles: [{target: validatingwebhookconfiguration/%s, secret: $NS/tls}]", p.webhook.Name)
	return p
}

// corrupt returns when the bundle has been repaired.
func (p policy) corrupt(s *scenario.Scenario) {
	s.SetCABundle(p.webhook, []byte("garbage"))
	p.awaitRepair(s)
}

func (p policy) awaitRepair(s *scenario.Scenario) {
	s.Eventually("the bundle is right", func() bool { return string(s.CABundle(p.webhook)) == string(p.ca.PEM()) })
}

// deployOnDB makes the Secret db, and Deployments that use it.
func deployOnDB(s *scenario.Scenario, names ...string) (all []*appsv1.Deployment) {
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	for _, name := range names {
		all = append(all, s.Deploy(name, objects.Hollow(), objects.EnvFromSecret("db"), optIn))
	}
	return all
}

func rotateDB(s *scenario.Scenario) {
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})
}

func restartConfig(s *scenario.Scenario, restarts string) string {
	return s.Config("audit: false\nrestarts: {%s}", restarts)
}

// awaitVerdicts waits until the latest report has these, in this order, and no others.
func awaitVerdicts(s *scenario.Scenario, w scenario.Watcher, want ...string) {
	s.EventuallySucceeds("the report is as expected", func() error {
		var got []string
		reports := w.Reports()
		if len(reports) == 0 {
			// The log, which tells of the first pass, comes through another pipe and may be ahead.
			return errors.New("there is none yet")
		}
		for _, finding := range reports[len(reports)-1].Report.Findings {
			got = append(got, finding.Verdict())
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("it has %q, and not %q", got, want)
		}
		return nil
	})
}
