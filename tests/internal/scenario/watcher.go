package scenario

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// Watcher is a running fix --watch. Its second scheduled pass comes long after any test has ended.
type Watcher struct {
	*Process
	// Address serves /metrics and /healthz.
	Address string
}

// StartWatching starts one, with further arguments.
func (s *Scenario) StartWatching(options RunOptions, config string, args ...string) Watcher {
	s.t.Helper()
	address := s.Cluster.NewAddress().String() + ":8080"
	command := append([]string{"fix", "--watch", "--schedule", "@every 1h", "--listen", address}, args...)
	return Watcher{s.StartWith(options, config, command...), address}
}

// Watch is StartWatching, and waits until the first pass has been reported.
func (s *Scenario) Watch(options RunOptions, config string, args ...string) Watcher {
	s.t.Helper()
	w := s.StartWatching(options, config, args...)
	s.Eventually("the first pass has ended", func() bool { return w.Passes() > 0 && len(w.Reports()) > 0 })
	return w
}

// Passes counts those that have ended.
func (w Watcher) Passes() int { return strings.Count(w.Stderr(), "pass ended") }

// Reports returns those printed so far. Only their findings can be asked about.
func (w Watcher) Reports() (all []Result) {
	for decoder := json.NewDecoder(strings.NewReader(w.Stdout())); ; {
		result := Result{t: w.s.t}
		// The last may be half written.
		if decoder.Decode(&result.Report) != nil {
			return all
		}
		all = append(all, result)
	}
}

// LastReport is the last of Reports, and much cheaper where those are large. It fails the test if the watcher has died.
func (w Watcher) LastReport() Result {
	w.s.t.Helper()
	select {
	case <-w.exited:
		w.s.t.Fatalf("the watcher has ended: %s", w.cmd.ProcessState)
	default:
	}
	result, printed := Result{t: w.s.t}, "\n"+w.Stdout()
	// Only a report's own braces are not indented.
	if end := strings.LastIndex(printed, "\n}\n"); end >= 0 {
		last := printed[strings.LastIndex(printed[:end], "\n{\n") : end+2]
		require.NoError(w.s.t, json.Unmarshal([]byte(last), &result.Report))
	}
	return result
}

// Await waits until any report has a verdict of a check on an object, and returns that finding.
func (w Watcher) Await(check string, object objects.Object, verdict string) (found Finding) {
	w.s.t.Helper()
	w.s.Eventually(check+" calls "+object.GetName()+" "+verdict, func() bool {
		for _, report := range w.Reports() {
			for _, found = range report.Findings(check, object) {
				if found.Verdict() == verdict {
					return true
				}
			}
		}
		return false
	})
	return found
}

// Get returns the body of /healthz or /metrics, which must answer 200.
func (w Watcher) Get(path string) string {
	w.s.t.Helper()
	response, err := http.Get("http://" + w.Address + path)
	require.NoError(w.s.t, err)
	body, err := io.ReadAll(response.Body)
	require.NoError(w.s.t, err)
	require.NoError(w.s.t, response.Body.Close())
	require.Equal(w.s.t, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

// Stop ends it as a kubelet would, which is no failure.
func (w Watcher) Stop() Result {
	w.s.t.Helper()
	w.Signal(syscall.SIGTERM)
	return w.Wait().Exits(0)
}
