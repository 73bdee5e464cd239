package revisions

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestConfigMapAndSecretChangeSecondsApart(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.ConfigMap("settings", objects.Data{"mode": "a"})
	shop := newShop(s, objects.EnvFromConfigMap("settings"))
	setPassword(s, "second")
	s.Run(limits(s, "settle: 1h"), "fix").Exits(0).RepairsNothing().Expect(revision, shop, "pending/Settling")

	setPassword(s, "third")
	process := s.Start(limits(s, "settle: 8s"), "fix")
	s.Eventually("the run waits", func() bool { return strings.Contains(process.Stderr(), "quiet for 8s") })
	settings := s.UpdateConfigMap("settings", objects.Data{"mode": "b"})
	fix := process.Wait().Exits(0)

	assert.Len(t, fix.Landed(), 1)
	assert.Equal(t, settings.ResourceVersion, s.Pod(shop).Labels["revision.driftmend.io/configmap-settings"])
	assert.Equal(t, 1, rollouts(s, shop))
}

func TestTwoIssuersFightOverOneSecret(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)

	var last scenario.Result
	for i := range 5 {
		s.As("issuer-" + strconv.Itoa(i%2)).Apply(objects.Secret("db", objects.Data{"PASSWORD": strconv.Itoa(i)}))
		last = s.Run(quick(s), "fix").Exits(0)
	}
	assert.Contains(t, last.Expect(revision, shop, "pending/Flapping").Message, "/db is flapping")
	assert.Equal(t, 3, rollouts(s, shop))

	n := 0
	s.Meanwhile(100*time.Millisecond, func(ctx context.Context, client objects.Client) error {
		n++
		return client.Apply(ctx, objects.Secret("db", objects.Data{"PASSWORD": "later-" + strconv.Itoa(n)}))
	})
	s.Run(limits(s, "settle: 30s, maxPerWorkloadPerHour: 0"), "fix").Exits(0).RepairsNothing().
		Expect(revision, shop, "pending/Flapping")
}

func TestThousandsOfSecretsChangeAtOnce(t *testing.T) {
	t.Parallel()
	const workloads, secretsEach = 20, 100
	s := scenario.New(t)
	name := func(i int) string { return fmt.Sprintf("credential-%04d", i) }
	setAll := func(value string) {
		var group errgroup.Group
		group.SetLimit(8)
		for i := range workloads * secretsEach {
			group.Go(func() error {
				return objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace, FieldManager: "vault"}.
					Apply(t.Context(), objects.Secret(name(i), objects.Data{"key": value}))
			})
		}
		require.NoError(t, group.Wait())
	}
	setAll("first")
	var fleet []*appsv1.Deployment
	for w := range workloads {
		tweaks := []objects.Tweak{objects.Hollow(), optIn}
		for i := range secretsEach {
			tweaks = append(tweaks, objects.EnvFromSecret(name(w*secretsEach+i)))
		}
		fleet = append(fleet, s.Deploy(fmt.Sprintf("app-%02d", w), tweaks...))
	}
	baseline(s)
	setAll("second")
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if len(pod.Labels) > secretsEach {
			return hollow.Creating
		}
		return hollow.Ready
	})

	for range 2 {
		fix := s.Run(limits(s, "maxConcurrent: 3"), "fix", "--no-wait").Exits(0)
		assert.Equal(t, map[string]int{"pending/RollingOut": 3, "pending/ConcurrencyLimit": workloads - 3}, reasons(fix))
		assert.Equal(t, 3, rollouts(s, fleet...))
	}
	assert.Greater(t, len(ledgerShards(t, s)), 1, "so many records need several shards")
}

func TestEveryWorkloadGetsItsTurnWithinTheLimits(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 7)
	setPassword(s, "second")

	capped := s.Run(limits(s, "maxPerRun: 4, maxConcurrent: 2, soak: 2s"), "fix").Exits(0)

	assert.Equal(t, map[string]int{"fixed/SourceChanged": 4, "pending/RunLimit": 3}, reasons(capped))
	patches := capped.Landed()
	assert.GreaterOrEqual(t, patches[1].Time.Sub(patches[0].Time), 2*time.Second, "the canary soaks alone")
	s.Run(quick(s), "fix").Exits(0)
	for _, deployment := range fleet {
		assert.Equal(t, 1, rollouts(s, deployment), deployment.Name)
	}
}

func TestMaintenanceWindow(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	setPassword(s, "second")
	zone, err := time.LoadLocation("Asia/Tokyo")
	require.NoError(t, err)
	window := fmt.Sprintf(`windows: [{start: "0 %d * * *", duration: 2h, timeZone: %%s}]`, time.Now().In(zone).Hour())

	closed := s.Run(limits(s, fmt.Sprintf(window, "UTC")), "fix").Exits(0).RepairsNothing()
	assert.Contains(t, closed.Expect(revision, shop, "pending/OutsideWindow").Message, "opens at")

	s.Run(limits(s, fmt.Sprintf(window, zone)), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
}

func TestAnotherRunHoldsTheLease(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 2)
	setPassword(s, "second")
	rolledPodsAre(s, hollow.Creating)
	first := s.Start(limits(s, "canary: false, maxPerRun: 1"), "fix")
	s.Eventually("the first run has begun a rollout", func() bool { return rollouts(s, fleet...) == 1 })
	leaf := pki.NewCA("ca").Issue(s.Service("policy").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("policy", leaf)
	webhook := objects.ValidatingWebhook(s.Service("policy"), nil)
	s.Create(webhook)

	bundles := fmt.Sprintf("caBundles: [{target: validatingwebhookconfiguration/%s, secret: %s/tls}]",
		webhook.Name, s.Namespace)
	second := s.Run(limits(s, "canary: false")+bundles, "fix").Exits(0)

	second.Expect(revision, fleet[1], "pending/LeaseHeld")
	second.Expect("ca-bundle", webhook, "fixed/EmptyBundle")
	assert.Equal(t, 1, rollouts(s, fleet...))
	s.SetHollowBehavior(nil)
	first.Wait().Exits(0)
}

func TestAPatchThatFailsSpendsNoBudget(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 2)
	setPassword(s, "second")
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, fleet[0].Name) {
			faulty.Fail(w, r, server)
			return
		}
		faulty.Pass(w, r, server)
	})

	fix := s.RunWith(proxy, limits(s, "maxPerRun: 2"), "fix").Exits(1)

	fix.Expect(revision, fleet[0], "failed/RepairFailed")
	fix.Expect(revision, fleet[1], "fixed/SourceChanged")
}

func TestNoWaitLeavesAFleetRollingAndTheNextRunFollowsIt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 17)
	setPassword(s, "second")
	config := limits(s, "canary: false, maxConcurrent: 0")

	begun := s.Run(config, "fix", "--no-wait").Exits(0)

	assert.Equal(t, map[string]int{"pending/RollingOut": len(fleet)}, reasons(begun))
	assert.NotContains(t, s.Run("", "status", "-o", "json").Stdout, "intended")
	assert.Equal(t, map[string]int{"fixed/RolledOut": len(fleet)}, reasons(s.Run(config, "fix").Exits(0).RepairsNothing()))
}
