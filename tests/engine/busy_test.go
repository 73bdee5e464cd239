package engine

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const noPauses = "restarts: {settle: 0s, soak: 0s, canary: false}"

var optIn = objects.Annotated("driftmend.io/revisions", "true")

// staleFleet returns hollow Deployments whose Secret has changed since driftmend recorded it.
func staleFleet(s *scenario.Scenario, size int) (fleet []*appsv1.Deployment) {
	s.Secret("db", objects.Data{"password": "old"})
	for i := range size {
		fleet = append(fleet,
			objects.Deployment(fmt.Sprintf("app-%02d", i), objects.Hollow(), objects.EnvFromSecret("db"), optIn))
		s.Create(fleet[i])
	}
	for _, deployment := range fleet {
		s.WaitRolledOut(deployment)
	}
	s.Run(s.Config("audit: false"), "fix").Exits(0).RepairsNothing()
	s.UpdateSecret("db", objects.Data{"password": "new"})
	return fleet
}

func newPodsNeverStart(s *scenario.Scenario) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] != "" {
			return hollow.Creating
		}
		return hollow.Ready
	})
}

func TestOurOwnRollMakesABackendSignANewCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret("db", objects.Data{"password": "old"})
	service := s.Service("api")
	backend := s.PodBackend("api", objects.SelfSigning(service), objects.EnvFromSecret("db"), optIn)
	api := objects.APIService(service, nil)
	s.Create(api)
	config := s.Config("caBundles: [{target: apiservice/%s, servedBy: $NS/deployment/api}]\n%s", api.Name, noPauses)
	s.Run(config, "fix").Exits(0)
	s.UpdateSecret("db", objects.Data{"password": "new"})

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	fix.Expect("revision", backend, "fixed/SourceChanged")
	fix.Expect("ca-bundle", api, "fixed/UnknownAuthority")
	assert.NoError(t, s.CallAPI(api))
}

func TestAResidentKeepsItsScheduleWhileARolloutIsStuck(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	stuck := staleFleet(s, 1)[0]
	newPodsNeverStart(s)
	webhook, entry := brokenWebhook(s, "policy")
	resident := s.Start(s.Config("caBundles: [%s]\n%s", entry, noPauses), "fix",
		"--schedule", "@every 3s", "--listen", s.Cluster.NewAddress().String()+":8080")
	s.Eventually("the rollout has begun", func() bool { return s.ReplicaSets(stuck) == 2 })

	for range 2 {
		s.Eventually("the bundle is repaired", func() bool { return len(s.CABundle(webhook)) > 0 })
		s.SetCABundle(webhook, nil)
	}

	assert.NotContains(t, resident.Stderr(), "run ended:", "the first run is still waiting")
	resident.Kill()
}

func TestAServiceThatHangsDelaysNoOtherRepair(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	var addresses []string
	for range 40 {
		addresses = append(addresses, s.Cluster.NewAddress().String())
		silent, err := net.Listen("tcp", net.JoinHostPort(addresses[len(addresses)-1], strconv.Itoa(fixture.Port)))
		require.NoError(t, err)
		s.Cleanup(func() { assert.NoError(t, silent.Close()) })
	}
	s.Create(objects.ManualService("hanging", addresses...))
	webhook, entry := brokenWebhook(s, "policy")
	for i := range 20 {
		hanging := objects.ValidatingWebhook(s.Service("hanging"), nil)
		hanging.Name, hanging.Webhooks[0].Rules = fmt.Sprintf("%s-%d", hanging.Name, i), nil
		s.Create(hanging)
		entry += fmt.Sprintf(", {target: validatingwebhookconfiguration/%s, servedBy: $NS/deployment/hanging}", hanging.Name)
	}
	s.Deploy("hanging", objects.Hollow())

	config := s.Config("audit: false\ncaBundles: [%s]", entry)
	fix := s.Run(config, "fix", "--dial", "address", "--log-level", "debug").Exits(3)

	fix.Expect("ca-bundle", webhook, "fixed/EmptyBundle")
	before, _, _ := strings.Cut(fix.Stderr, "patch caBundle")
	assert.NotRegexp(t, "observed.*ca-bundle", before, "the repair comes before the first pass has ended")
	assert.Regexp(t, "observed.*ca-bundle", fix.Stderr)
}

func TestQueuedWorkloadsAreNotPolled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := staleFleet(s, 12)
	newPodsNeverStart(s)
	reads := func(events audit.Events, deployment *appsv1.Deployment) int {
		return len(events.To("deployments", deployment.Name))
	}

	process := s.Start(s.Config("audit: false\n%s", noPauses), "fix")
	s.Eventually("a rollout has been polled for a while", func() bool { return reads(process.Requests(), fleet[0]) > 10 })
	process.Signal(syscall.SIGTERM)

	stopped := process.Wait()
	assert.Len(t, stopped.Landed(), 5)
	assert.LessOrEqual(t, reads(stopped.Requests, fleet[11]), 1)
}

func TestTrustIsRepairedFirstWhileTheAPIServerIsShortOfSeats(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	staleFleet(s, 20)
	webhook, entry := brokenWebhook(s, "policy")
	var seated, served, rejected atomic.Int32
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		defer seated.Add(-1)
		if seated.Add(1) > 2 {
			rejected.Add(1)
			faulty.Throttle(w, r, server)
			return
		}
		served.Add(1)
		faulty.Pass(w, r, server)
	})

	fix := s.RunWith(proxy, s.Config("audit: false\ncaBundles: [%s]\n%s", entry, noPauses), "fix").Exits(0)

	assert.Equal(t, map[string]int{"fixed": 21}, fix.Report.Summary)
	assert.Equal(t, webhook.GetName(), fix.Landed()[0].Name)
	assert.Less(t, rejected.Load(), served.Load()/8)
}
