package upgrade

import (
	"crypto/rand"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const (
	caBundle = "ca-bundle"
	// listedOnly turns off the two features that are on by default, and so their roles.
	listedOnly = "audit: false\nrevisions: {enabled: false}\n"
)

// An incident is a healthy set-up, and a fault that can strike it again and again.
type incident struct {
	*scenario.Scenario
	config string
	// The finding of check about subject shows the fault.
	check   string
	subject objects.Object

	strike func()
	// checked and fixed are how check and fix end after strike.
	checked, fixed outcome
	// mend undoes a fault that driftmend only reports.
	mend func()
}

type outcome struct {
	ExitCode int
	Status   string
}

var (
	drifted  = outcome{1, "drifted"}
	repaired = outcome{0, "fixed"}
	warned   = outcome{0, "warning"}
)

// localBackend serves the Service api with the certificate in the Secret tls, and returns its CA.
func localBackend(s *scenario.Scenario) (bundle []byte) {
	leaf := pki.NewCA("api-ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("api", leaf)
	return leaf.Root().PEM()
}

// wrongBundle creates holder, whose bundle is then replaced with a stranger's CA.
func wrongBundle(s *scenario.Scenario, holder objects.Object, config string) incident {
	s.Create(holder)
	return incident{
		Scenario: s, config: config, check: caBundle, subject: holder, checked: drifted, fixed: repaired,
		strike: func() { s.SetCABundle(holder, pki.NewCA("stranger").PEM()) },
	}
}

func bySecret(s *scenario.Scenario, kind string, holder objects.Object) incident {
	config := s.Config(listedOnly+"caBundles: [{target: %s/%s, secret: $NS/tls}]", kind, holder.GetName())
	return wrongBundle(s, holder, config)
}

func webhookBySecret(t *testing.T) incident {
	s := scenario.New(t)
	return bySecret(s, "validatingwebhookconfiguration", objects.ValidatingWebhook(s.Service("api"), localBackend(s)))
}

func crdBySecret(t *testing.T) incident {
	s := scenario.New(t)
	return bySecret(s, "crd", objects.ConvertingCRD(s.Service("api"), localBackend(s)))
}

func apiServiceBySecret(t *testing.T) incident {
	s := scenario.New(t)
	api := objects.APIService(s.Service("api"), localBackend(s))
	i := bySecret(s, "apiservice", api)
	s.WaitAvailable(api)
	s.WaitAPIAnswers(api)
	return i
}

func selfSignedBackend(t *testing.T) incident {
	s := scenario.NewWithPods(t)
	s.PodBackend("api", objects.SelfSigning(s.Service("api")))
	webhook := objects.ValidatingWebhook(s.Service("api"), nil)
	const entry = "{target: validatingwebhookconfiguration/%s, servedBy: $NS/deployment/api}"
	i := wrongBundle(s, webhook, s.Config(listedOnly+"caBundles: ["+entry+"]", webhook.Name))
	// Only the pod knows its CA, so the first bundle has to come from a repair.
	s.Run(i.config, "fix").Exits(0)
	return i
}

// stalePods keep their certificate while the Secret and the bundle move to a new CA.
func stalePods(t *testing.T) incident {
	s := scenario.NewWithPods(t)
	issue := func() *pki.Cert { return pki.NewCA("api-ca").Issue(s.Service("api").DNSNames()) }
	first := issue()
	s.Secret("tls", objects.TLSData(first))
	s.PodBackend("api", objects.Serving("tls"))
	webhook := objects.ValidatingWebhook(s.Service("api"), first.Root().PEM())
	s.Create(webhook)
	const entry = "{target: validatingwebhookconfiguration/%s, secret: $NS/tls, restartStale: true}"
	return incident{
		Scenario: s, check: caBundle, subject: webhook, checked: drifted, fixed: repaired,
		config: s.Config(listedOnly+noWaits+"\ncaBundles: ["+entry+"]", webhook.Name),
		strike: func() {
			next := issue()
			s.NextSecond()
			s.UpdateSecret("tls", objects.TLSData(next))
			s.SetCABundle(webhook, next.Root().PEM())
		},
	}
}

func apiThatFails(t *testing.T) incident {
	s := scenario.New(t)
	bundle := localBackend(s)
	s.Deploy("api", objects.Hollow())
	api := objects.APIService(s.Service("api"), bundle)
	s.Create(api)
	s.WaitAvailable(api)
	s.WaitAPIAnswers(api)
	return incident{
		Scenario: s, check: "api-ready", subject: api, checked: drifted, fixed: drifted,
		config: s.Config(listedOnly+"apis: [{apiService: %s, workload: $NS/deployment/api}]", api.Name),
		strike: func() { s.SetCABundle(api, pki.NewCA("stranger").PEM()); s.WaitAPIFails(api) },
		mend:   func() { s.SetCABundle(api, bundle); s.WaitAPIAnswers(api) },
	}
}

func unlistedBundle(t *testing.T) incident {
	s := scenario.New(t)
	bundle := localBackend(s)
	webhook := objects.ValidatingWebhook(s.Service("api"), bundle)
	// One that fails closed was a warning to the releases' check, and is drift to today's.
	webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
	i := wrongBundle(s, webhook, s.Config("revisions: {enabled: false}"))
	i.checked, i.fixed, i.mend = warned, warned, func() { s.SetCABundle(webhook, bundle) }
	return i
}

func changedSecret(t *testing.T) incident {
	s := scenario.New(t)
	s.Secret("db", password("first"))
	return incident{
		Scenario: s, check: revision, subject: deployReader(s, "shop", "db"), checked: drifted, fixed: repaired,
		config: s.Config("audit: false\n" + noWaits),
		strike: func() { s.NextSecond(); s.UpdateSecret("db", password(rand.Text())) },
	}
}
