package oncall

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestWatcherTellsWhatChangedOnce(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			const workloads = 12
			s := scenario.New(t)
			setPassword(s, "first")
			for i := range workloads {
				onDB(s, fmt.Sprint("app-", i), optIn)
			}
			onDB(s, "paused", optIn, objects.Annotated("driftmend.io/paused", "true"))
			w := s.StartWatching(admin, s.Config(quick), "-o", "table", "--log-format", format)
			s.Eventually("the first pass has ended", func() bool { return w.Passes() > 0 })

			setPassword(s, "second")
			s.Eventually("all are restarted", func() bool { return strings.Count(w.Stdout(), "fixed") >= workloads })

			run := w.Stop()
			lines := strings.Split(strings.TrimSpace(run.Stdout+run.Stderr), "\n")
			assert.Less(t, len(lines), 6*workloads, "%s", run.Stdout+run.Stderr)
			assert.Len(t, regexp.MustCompile(`.*Paused.*`).FindAllString(run.Stdout, -1), 1)
			for _, line := range lines {
				assert.Equal(t, format == "json", json.Valid([]byte(line)), line)
			}
		})
	}
}

func TestEveryLineIsJSONAlsoOfAReportAndOfAnError(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	for _, args := range [][]string{{"fix"}, {"fix", "-o", "table"}, {"status"}, {"fix", "--typo"}} {
		run := s.Run(s.Config(quick), append(args, "--log-format=json")...)
		require.NotEmpty(t, run.Stdout+run.Stderr, args)
		for line := range strings.Lines(run.Stdout + run.Stderr) {
			assert.True(t, json.Valid([]byte(line)), "%s: %s", args, line)
		}
	}
}

func TestEventComesWhileTheRunStillWaitsForOthers(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	onDB(s, "cart", optIn)
	onDB(s, "slow", optIn)
	s.Run(s.Config(quick), "fix").Exits(0)
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels[objects.AppLabel] == "slow" && pod.Labels["revision.driftmend.io/secret-db"] != "" {
			return hollow.Creating
		}
		return hollow.Ready
	})
	setPassword(s, "second")
	messages := func() (all []string) {
		events, err := s.Cluster.Kube.CoreV1().Events(s.Namespace).
			List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend,reason=DriftRepaired"})
		require.NoError(t, err)
		for _, event := range events.Items {
			all = append(all, event.Message)
		}
		return all
	}

	run := s.Start(s.Config(quick), "fix")
	s.Eventually("the canary has its Event", func() bool { return len(messages()) == 1 })
	assert.Empty(t, run.Stdout(), "the run has not ended")
	s.SetHollowBehavior(nil)

	run.Wait().Exits(0)
	require.Len(t, messages(), 2)
	assert.Less(t, len(messages()[0]), 200)
}
