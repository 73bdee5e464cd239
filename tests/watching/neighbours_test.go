package watching

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// neighbourOf returns another namespace that shares the ledger.
func neighbourOf(t *testing.T, s *scenario.Scenario) *scenario.Scenario {
	neighbour := scenario.New(t)
	neighbour.StateNamespace = s.StateNamespace
	return neighbour
}

func TestOneTeamsRolloutsDoNotUseUpTheRunLimit(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	big := neighbourOf(t, s)
	web, many := deployOnDB(s, "web")[0], deployOnDB(big, "a", "b", "c")
	const config = "{audit: false, restarts: {settle: 0s, soak: 0s, maxPerRun: 2}}"
	w := s.Watch(superuser, config, "-n", s.Namespace, "-n", big.Namespace)

	rotateDB(big)
	w.Await("revision", many[1], "fixed/SourceChanged")
	w.Await("revision", many[2], "pending/RunLimit")
	rotateDB(s)

	w.Await("revision", web, "fixed/SourceChanged")
	assert.Len(t, w.Stop().Landed(), 3)
}

func TestAHookWorksBesideAWatcherThatKeepsWritingTheLedger(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	busy := neighbourOf(t, s)
	web := deployOnDB(s, "web")[0]
	deployOnDB(busy, "leader")
	config := restartConfig(s, "settle: 0s, soak: 0s")
	s.Run(config, "fix").Exits(0)
	w := busy.Watch(superuser, restartConfig(busy, "settle: 1h"))
	rotateDB(s)

	// The watcher gets in before each of the hook's first writes.
	var writes atomic.Int32
	shard := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend-ledger-0"}}
	overtaken := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faulty.IsWrite(r) && strings.HasSuffix(r.URL.Path, shard.Name) && writes.Add(1) <= 6 {
			s.Get(shard)
			before := shard.ResourceVersion
			busy.UpdateSecret("db", objects.Data{"PASSWORD": before})
			s.Eventually("the watcher has recorded that", func() bool {
				s.Get(shard)
				return shard.ResourceVersion != before
			})
		}
		server.ServeHTTP(w, r)
	})
	hook := s.RunWith(overtaken, config, "fix").Exits(0)

	hook.Expect("revision", web, "fixed/SourceChanged")
	assert.Equal(t, 2, s.ReplicaSets(web))
	w.Stop()
}

func TestTheLedgerShrinksWhenAPreviewEnvironmentGoes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	// The records of these sources fill several shards.
	wide, tweaks := objects.Data{}, []objects.Tweak{objects.Hollow(), optIn}
	for i := range 250 {
		wide[fmt.Sprintf("KEY_%0100d", i)] = "first"
	}
	for _, name := range []string{"db", "a", "b", "c", "d", "e"} {
		s.Secret(name, wide)
		tweaks = append(tweaks, objects.EnvFromSecret(name))
	}
	preview := s.Deploy("preview", tweaks...)
	config := restartConfig(s, "settle: 0s, soak: 0s, probation: 0s")
	roles := s.LeastPrivileged(config)
	s.RunWith(roles, config, "fix").Exits(0)
	rotateDB(s)
	s.RunWith(roles, config, "fix").Exits(0).Expect("revision", preview, "fixed/SourceChanged")
	shards := func() int {
		list, err := s.Cluster.Kube.CoreV1().Secrets(s.StateNamespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		return len(list.Items)
	}
	require.Greater(t, shards(), 1)
	require.Contains(t, s.Run("", "status").Stdout, "/preview")

	s.Delete(preview)
	fix := s.RunWith(roles, config, "fix").Exits(0)

	assert.Empty(t, fix.Requests.Forbidden())
	assert.Equal(t, 1, shards())
	assert.NotContains(t, s.Run("", "status").Stdout, "/preview")
}

func TestTheReportIsUnknownWhileTheAPIServerDoesNotAnswer(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	var frozen atomic.Bool
	w := s.Watch(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if frozen.Load() {
			faulty.Stall(w, r, server)
		}
		server.ServeHTTP(w, r)
	}), restartConfig(s, ""))

	frozen.Store(true)
	w.Await("revision", web, "unknown/Timeout")
	frozen.Store(false)

	awaitVerdicts(s, w, "ok/Healthy")
}

func TestAServerThatAnswersEverythingWithAnEmptyObjectIsUnknown(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	impostor := s.Through(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("Content-Type", "application/json")
		_, err := w.Write([]byte("{}"))
		assert.NoError(t, err)
	})

	assert.Contains(t, s.RunWith(impostor, "", "check").Exits(3).Stdout, "not what a Kubernetes API server sends")
}
