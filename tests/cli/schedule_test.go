package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// scheduled is a process under fix --schedule.
type scheduled struct {
	*scenario.Process
	t       *testing.T
	s       *scenario.Scenario
	address string
}

func startScheduled(t *testing.T, s *scenario.Scenario, config, schedule string) scheduled {
	t.Helper()
	r := scheduled{t: t, s: s, address: s.Cluster.NewAddress().String() + ":8080"}
	r.Process = s.Start(config, "fix", "--schedule", schedule, "--listen", r.address, "-o", "table")
	r.awaitRuns(1)
	return r
}

func (r scheduled) runs() int { return strings.Count(r.Stderr(), "run ended") }

// awaitRuns waits in steps, so that a loaded machine has the time that it needs.
func (r scheduled) awaitRuns(total int) {
	r.t.Helper()
	for done := r.runs(); done < total; done = r.runs() {
		r.s.Eventually("another run has ended", func() bool { return r.runs() > done })
	}
}

func (r scheduled) get(path string) string {
	r.t.Helper()
	response, err := http.Get("http://" + r.address + path)
	require.NoError(r.t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)
	require.NoError(r.t, response.Body.Close())
	require.Equal(r.t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

func TestScheduleHealsAgainAndStaysHealthyThroughFailure(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, config := brokenAPI(s)
	r := startScheduled(t, s, config, "@every 200ms")
	r.awaitRuns(4)
	first := gauges(t, r.get("/metrics"))[repairOf(api)]
	assert.Positive(t, first, "a repair outlasts the runs that follow")
	assert.Equal(t, 1, strings.Count(r.Stdout(), api.GetName()+" ["), "what is not new is not printed")

	s.SetCABundle(api, nil)
	s.Eventually("it is healed again", func() bool { return gauges(t, r.get("/metrics"))[repairOf(api)] > first })

	s.Delete(s.UpdateSecret("tls", nil))
	var failing map[string]float64
	s.Eventually("a run fails", func() bool {
		failing = gauges(t, r.get("/metrics"))
		return failing[`driftmend_findings{check="ca-bundle",status="failed"}`] == 1
	})
	assert.Greater(t, failing[lastSuccess], first)
	assert.Less(t, failing[lastSuccess], failing[lastRun])
	assert.Equal(t, "ok\n", r.get("/healthz"))

	r.Signal(syscall.SIGTERM)
	assert.Len(t, r.Wait().Exits(0).Repairs.To("apiservices", api.GetName()), 2)
}

// footprint returns the least of a few readings, which is that between runs.
func (r scheduled) footprint() (kilobytes, files int) {
	r.t.Helper()
	var sizes, counts []int
	for range 10 {
		r.awaitRuns(r.runs() + 1)
		status := read(r.t, fmt.Sprintf("/proc/%d/status", r.PID()))
		size, err := strconv.Atoi(regexp.MustCompile(`RssAnon:\s+(\d+)`).FindStringSubmatch(status)[1])
		require.NoError(r.t, err)
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.PID()))
		require.NoError(r.t, err)
		sizes, counts = append(sizes, size), append(counts, len(open))
	}
	return slices.Min(sizes), slices.Min(counts)
}

func TestScheduleMemoryIsFlatOverAThousandRuns(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	_, config := brokenAPI(s)
	s.Secret("db", objects.Data{"PASSWORD": "secret"})
	s.Deploy("web", objects.Hollow(), objects.EnvFromSecret("db"), optIn)
	r := startScheduled(t, s, strings.Replace(config, "enabled: false", "enabled: true", 1), "@every 1ms")

	r.awaitRuns(100)
	memoryBefore, filesBefore := r.footprint()
	r.awaitRuns(r.runs() + 1000)
	memoryAfter, filesAfter := r.footprint()

	t.Logf("after %d runs: %d kB, then %d kB; %d open files, then %d",
		r.runs(), memoryBefore, memoryAfter, filesBefore, filesAfter)
	assert.Less(t, memoryAfter, memoryBefore+2048, "a leak of 2 kB a run would show")
	assert.LessOrEqual(t, filesAfter, filesBefore+2)
	assert.Contains(t, r.Stderr(), "run ended: 2 ok", "each run shakes hands, asks the API and reads the ledger")
}
