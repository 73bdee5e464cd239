package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const (
	lastRun     = "driftmend_last_run_timestamp_seconds"
	lastSuccess = "driftmend_last_success_timestamp_seconds"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// gauges returns each value by its series, as the text format spells that.
func gauges(t *testing.T, text string) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for line := range strings.Lines(text) {
		series, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if series != "#" {
			number, err := strconv.ParseFloat(value, 64)
			require.NoError(t, err, line)
			values[series] = number
		}
	}
	return values
}

func repairOf(api objects.Object) string {
	return `driftmend_last_repair_timestamp_seconds{check="ca-bundle",kind="APIService",name="` + api.GetName() +
		`",object_namespace=""}`
}

// eventsAbout selects by UID, as kubectl describe does.
func eventsAbout(t *testing.T, s *scenario.Scenario, object objects.Object) []corev1.Event {
	t.Helper()
	list, err := s.Cluster.Kube.CoreV1().Events(object.GetNamespace()).
		List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend,involvedObject.uid=" + string(object.GetUID())})
	require.NoError(t, err)
	return list.Items
}

func TestEachRepairLeavesOneEvent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, config := brokenAPI(s)
	least := s.LeastPrivileged(config)
	s.RunWith(least, config, "fix", "--dry-run").WritesNothing()

	s.RunWith(least, config, "fix").Exits(0)
	events := eventsAbout(t, s, api)
	require.Len(t, events, 1, "it is there when the process has ended")
	assert.Equal(t, "Normal DriftRepaired", events[0].Type+" "+events[0].Reason)
	assert.Contains(t, events[0].Message, "ca-bundle: InvalidBundle: caBundle holds no certificate")
	s.RunWith(least, config, "fix").Exits(0).WritesNothing()

	s.SetCABundle(api, []byte("garbage"))
	s.RunWith(least, config, "fix").Exits(0)
	assert.Len(t, eventsAbout(t, s, api), 2, "the same repair again is news")

	s.SetCABundle(api, []byte("garbage"))
	s.Run(config, "fix", "--no-events").Exits(0).Expect("ca-bundle", api, "fixed/InvalidBundle")
	assert.Len(t, eventsAbout(t, s, api), 2)
}

func TestLastingFailureIsNotRepeatedOnEveryRun(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := s.Deploy("web", objects.Hollow(), objects.Annotated("driftmend.io/revisions", "\x1b[2Jyes"))
	config := s.Config("audit: false")
	least := s.LeastPrivileged(config)
	for range 3 {
		fix := s.RunWith(least, config, "fix", "-o", "table").Exits(1)
		assert.NotContains(t, fix.Stderr, "Events were not recorded")
		assert.NotContains(t, fix.Stdout+fix.Stderr, "\x1b")
	}
	events := eventsAbout(t, s, web)
	require.Len(t, events, 1)
	assert.Equal(t, "Warning DriftNotRepaired", events[0].Type+" "+events[0].Reason)
	assert.Contains(t, events[0].Message, "InvalidAnnotation")
	assert.EqualValues(t, 1, events[0].Count)
}

func TestRepairStandsWhenNothingCanBeSent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, config := brokenAPI(s)
	hanging := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		assert.NoError(t, err)
		<-r.Context().Done()
	}))
	defer hanging.Close()

	unwritable := filepath.Join(t.TempDir(), "absent", "driftmend.prom")
	fix := s.RunWith(s.LeastPrivileged(config, "--no-events"), config,
		"fix", "--pushgateway", hanging.URL, "--metrics-file", unwritable).Exits(0)
	fix.Expect("ca-bundle", api, "fixed/InvalidBundle")
	for _, warning := range []string{
		"Events were not recorded", "trouble with the metrics file", "the metrics were not pushed",
	} {
		assert.Contains(t, fix.Stderr, warning)
	}
}

func TestMetricsReachTheFileAndTheGateway(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, config := brokenAPI(s)
	pushed := make(chan string, 1)
	gateway := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		pushed <- string(body)
	}))
	defer gateway.Close()
	file := filepath.Join(t.TempDir(), "driftmend.prom")

	s.Run(config, "check", "--metrics-file", file).Exits(1)
	before := gauges(t, read(t, file))
	assert.Equal(t, 1.0, before[`driftmend_findings{check="ca-bundle",status="drifted"}`])
	assert.NotContains(t, before, lastSuccess)

	s.Run(config, "fix", "--metrics-file", file, "--pushgateway", gateway.URL).Exits(0)
	require.Len(t, pushed, 1)
	assert.Equal(t, read(t, file), <-pushed)
	after := gauges(t, read(t, file))
	assert.Zero(t, after[`driftmend_findings{check="ca-bundle",status="drifted"}`])
	assert.Greater(t, after[lastRun], before[lastRun])
	assert.Equal(t, after[lastRun], after[lastSuccess])
	assert.Equal(t, after[lastRun], after[repairOf(api)])
	const day = 24 * 60 * 60
	labels := `{kind="APIService",name="` + api.GetName() + `",object_namespace="",part=""}`
	expiry := after["driftmend_certificate_expiry_timestamp_seconds"+labels]
	assert.InDelta(t, after[lastRun]+365*day, expiry, 2*day)
}
