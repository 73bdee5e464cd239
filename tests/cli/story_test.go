package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/goldenfile"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var optIn = objects.Annotated("driftmend.io/revisions", "true")

// uncommented does what the head of init's output asks for.
func uncommented(config string) string {
	return regexp.MustCompile(`(?m)^( *)# ?`).ReplaceAllString(config, "$1")
}

// TestFromInitToHealed runs alone, since init and the audit look at the whole cluster.
func TestFromInitToHealed(t *testing.T) {
	s := scenario.NewWithPods(t)
	s.StateNamespace = s.In("driftmend").Namespace
	monitoring, shop, carvel := s.In("monitoring"), s.In("shop"), s.In("kapp-controller")

	ca, service := pki.NewCA("metrics-ca"), monitoring.Service("metrics-server")
	monitoring.Secret("metrics-tls", objects.TLSData(ca.Issue(service.DNSNames())))
	monitoring.PodBackend("metrics-server", objects.Serving("metrics-tls"))
	api := objects.NamedAPIService("v1beta1.metrics.k8s.io", service, ca.PEM())
	s.Create(api)
	shop.Secret("db", objects.Data{"PASSWORD": "old-password"})
	shop.Deploy("checkout", objects.EnvFromSecret("db"), optIn)
	carvel.Secret(objects.KappConfig, objects.Data{"caCerts": string(pki.NewCA("corporate-ca").PEM())})
	kapp := carvel.KappController(objects.KappOptions{APIService: objects.KappAPIService, LateSidecar: true})
	s.Run("", "fix", "--only", "revision").Exits(0)

	s.As("helm").SetCABundle(api, []byte("garbage"))
	s.WaitAPIFails(api)
	s.NextSecond()
	shop.UpdateSecret("db", objects.Data{"PASSWORD": "new-password"})

	starter := s.Run("", "init").Exits(0).WritesNothing().Stdout
	golden(t, "init", starter)
	s.Run(starter, "fix", "--no-restarts", "--timeout", "10s").RepairsNothing()

	config := uncommented(starter) + "restarts: {settle: 0s, soak: 0s}\n"
	golden(t, "check", s.Run(config, "check", "-o", "table").Exits(1).Stdout)
	golden(t, "check-json", s.Run(config, "check", "-n", "monitoring", "-n", "shop").Exits(1).Stdout)
	golden(t, "check-junit", s.Run(config, "check", "-n", "monitoring", "-n", "shop", "-o", "junit").Exits(1).Stdout)
	golden(t, "fix-dry-run", s.Run(config, "fix", "--dry-run", "-o", "table").Exits(1).WritesNothing().Stdout)
	if *goldenfile.Update {
		// The picture leaves out api-ready, which would tell of the broken API twice.
		brief := regexp.MustCompile(`(?s)\napis:.*?\n\n`).ReplaceAllString(config, "\n")
		path := filepath.Join(t.TempDir(), "driftmend.yaml")
		require.NoError(t, os.WriteFile(path, []byte(brief), 0o600))
		screen := onTerminal(t, s, nil, "check", "--config", path)
		svg := picture("$ driftmend check --config driftmend.yaml\n" + screen)
		require.NoError(t, os.WriteFile("../../docs/output.svg", []byte(svg), 0o644))
	}

	golden(t, "fix", s.Run(config, "fix", "-o", "table").Exits(0).Stdout)
	assert.NoError(t, s.CallAPI(api))
	golden(t, "wait", s.Run(config, "wait", "-o", "table").Exits(0).WritesNothing().Stdout)

	s.SetCABundle(kapp.APIService, pki.NewCA("a pod that has gone").PEM())
	s.Run(config, "fix").Exits(0).Expect("ca-bundle", kapp.APIService, "fixed/UnknownAuthority")
	assert.NoError(t, s.CallAPI(kapp.APIService))
}

func TestInitCoversEveryHolderAndOtherTools(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t).In("platform")
	policy, injector, external := s.Service("policy"), s.Service("injector"), s.Service("external")
	s.Secret("password", objects.Data{"password": "hunter2"})
	s.Secret("serving", objects.TLSData(pki.NewCA("policy-ca").Issue(policy.DNSNames())))
	s.PodBackend("policy", objects.MountSecret("password", "/password"), objects.Serving("serving"))
	s.PodBackend("injector", objects.SelfSigning(injector))
	externalCA := pki.NewCA("external-ca")
	s.LocalBackend("external", externalCA.Issue(external.DNSNames()))
	s.Deploy("legacy", objects.Hollow(), objects.Annotated("reloader.stakater.com/auto", "true"))
	s.Deploy("surf", objects.Hollow(), objects.Annotated("wave.pusher.com/update-on-config-change", "true"))
	wrong := pki.NewCA("old-ca").PEM()
	broken := []objects.Object{
		objects.ValidatingWebhook(policy, nil),
		objects.ConvertingCRD(policy, wrong),
		objects.MutatingWebhook(injector, backend.InjectPath, wrong),
	}
	s.Create(append(broken, objects.APIService(external, externalCA.PEM()))...)

	starter := s.Run("", "init", "-n", s.Namespace).Exits(0).WritesNothing().Stdout
	golden(t, "init-holders", starter)
	s.Run(starter, "fix").RepairsNothing()
	fix := s.Run(uncommented(starter), "fix").Exits(0)
	for _, holder := range broken {
		assert.Equal(t, "fixed", fix.Finding("ca-bundle", holder).Status)
	}
	s.EventuallySucceeds("the webhook admits again", func() error {
		client := objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace}
		return client.Create(t.Context(), objects.ConfigMap("admitted", nil))
	})
}

func TestInitSaysWhatItCouldNotSee(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	blind := s.RunWith(scenario.RunOptions{User: cluster.User{Name: "newcomer"}}, "", "init").Exits(3)
	assert.Contains(t, blind.Stdout, "##   list apiservices: forbidden")
	assert.Contains(t, blind.Stderr, "error: list deployments: forbidden")
	s.Run(uncommented(blind.Stdout), "validate").Exits(0)
}

func TestPagedForAHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).In("billing")
	s.StateNamespace = s.In("ops").Namespace
	s.Secret("db", objects.Data{"PASSWORD": "right"})
	s.Deploy("invoices", objects.Hollow(), objects.EnvFromSecret("db"), optIn)
	s.Deploy("payments", objects.Hollow(), objects.EnvFromSecret("db"), optIn)
	config, metrics := s.Config("audit: false\nrestarts: {settle: 0s, soak: 0s}"), t.TempDir()+"/driftmend.prom"
	s.Run(config, "fix", "--metrics-file", metrics).Exits(0)
	succeeded := gauges(t, read(t, metrics))[lastSuccess]

	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] != "" {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "wrong"})
	var transcript strings.Builder
	run := func(code int, args ...string) {
		printed := s.Run(config, args...).Exits(code).Stdout
		transcript.WriteString("$ driftmend " + strings.Join(args, " ") + "\n" + printed + "\n")
	}
	s.Run(config, "fix", "--metrics-file", metrics).Exits(1)
	halted := gauges(t, read(t, metrics))
	assert.Equal(t, 1.0, halted["driftmend_halts"])
	assert.Equal(t, succeeded, halted[lastSuccess])

	run(1, "check", "-o", "table")
	run(0, "status")
	run(0, "status", "-o", "json")
	run(0, "resume", "--source", "secret/other")
	run(0, "resume", "--source", "secret/db")
	run(0, "status")
	golden(t, "halt", transcript.String())
	s.Run("not: a config", "status").Exits(0)
	assert.Contains(t, s.Run("", "status", "--state-namespace", s.Namespace).Stdout, "it holds no records")
}
