package trust

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// beginnings are the two ways to a new certificate while pods are serving, with
// the writes that each takes for two holders.
var beginnings = []struct {
	name   string
	writes int
	begin  func(*scenario.Scenario)
}{
	{"due", 6, func(*scenario.Scenario) {}},
	{"deleted", 5, func(s *scenario.Scenario) { s.Delete(objects.Secret("tls", nil)) }},
}

func TestIssuingSurvivesAKillAtEachWrite(t *testing.T) {
	t.Parallel()
	for _, beginning := range beginnings {
		for last := 1; last <= beginning.writes; last++ {
			t.Run(fmt.Sprint(beginning.name, last), func(t *testing.T) {
				t.Parallel()
				s := scenario.New(t)
				b := newDueBackend(s)
				webhook, api := newHolders(s, b)
				beginning.begin(s)
				stop := reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)
				config := issuing(s, "issue: {adopt: true}", webhook, api)

				var mu sync.Mutex
				landed := 0
				doomed := s.StartWith(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
					if !faulty.IsWrite(r) || r.URL.Query().Has("dryRun") {
						server.ServeHTTP(w, r)
						return
					}
					mu.Lock()
					reply, alive := httptest.NewRecorder(), landed < last
					if alive {
						if server.ServeHTTP(reply, r); reply.Code/100 == 2 {
							landed++
						}
						alive = landed < last
					}
					mu.Unlock()
					if !alive {
						faulty.Stall(w, r, server)
					}
					w.Header().Set("Content-Type", reply.Header().Get("Content-Type"))
					w.WriteHeader(reply.Code)
					_, _ = io.Copy(w, reply.Body) // A client that has gone is no fault of the test.
				}), config, "fix", "--no-events")
				s.Eventually("the write has landed", func() bool {
					mu.Lock()
					defer mu.Unlock()
					return landed == last
				})
				assert.Len(t, doomed.Kill().Landed(), last)

				next := s.Run(config, "fix", strictly).Exits(0)

				if last == beginning.writes {
					next.WritesNothing()
				}
				assertRenewed(t, s, webhook, api)
				assert.Equal(t, 1, stop(), "certificates served")
			})
		}
	}
}

func TestThreeRunsAtOnceIssueOneCertificate(t *testing.T) {
	t.Parallel()
	for _, beginning := range beginnings {
		t.Run(beginning.name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			webhook, api := newHolders(s, b)
			beginning.begin(s)
			stop := reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)
			config := issuing(s, "issue: {adopt: true}", webhook, api)

			// No run writes until all three have decided to issue.
			var decided sync.WaitGroup
			decided.Add(3)
			var runs []*scenario.Process
			for range 3 {
				arrive := sync.OnceFunc(decided.Done)
				runs = append(runs, s.StartWith(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
					if faulty.IsWrite(r) && !r.URL.Query().Has("dryRun") {
						arrive()
						decided.Wait()
					}
					server.ServeHTTP(w, r)
				}), config, "fix", strictly))
				t.Cleanup(arrive)
			}

			writes := 0
			for _, run := range runs {
				writes += len(run.Wait().Exits(0).Landed())
			}
			assert.Equal(t, beginning.writes, writes)
			assertRenewed(t, s, webhook, api)
			assert.Equal(t, 1, stop(), "certificates served")
		})
	}
}

// keyForms returns pieces of a private key, in each encoding that an output could have it in.
func keyForms(t *testing.T, keyPEM []byte) (forms []string) {
	t.Helper()
	block, _ := pem.Decode(keyPEM)
	require.NotNil(t, block)
	// The secret number lies within these bytes, in SEC 1 and in PKCS #8.
	secret := block.Bytes[7:39]
	if block.Type == "PRIVATE KEY" {
		secret = block.Bytes[36:68]
	}
	line := []byte(strings.Split(string(keyPEM), "\n")[1])
	for _, raw := range [][]byte{secret, line[44:]} {
		forms = append(forms, hex.EncodeToString(raw[:8]), strings.ToUpper(hex.EncodeToString(raw[:8])),
			strings.Trim(fmt.Sprintf("%d", raw[:8]), "[]"))
		for offset := range 3 {
			forms = append(forms, base64.StdEncoding.EncodeToString(raw[offset:offset+12]),
				base64.URLEncoding.EncodeToString(raw[offset:offset+12]))
		}
	}
	return forms
}

func TestNoPrivateKeyReachesAnyOutput(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook, api := newHolders(s, b)
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)
	config, metrics := issuing(s, "issue: {adopt: true}", webhook, api), filepath.Join(t.TempDir(), "metrics.prom")

	// This stands for an admission policy whose refusal and warning quote the Secret.
	var refused atomic.Pointer[[]byte]
	quoting := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method != http.MethodPatch || !strings.HasSuffix(r.URL.Path, "/secrets/tls") {
			server.ServeHTTP(w, r)
			return
		}
		var patch struct{ Data map[string][]byte }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&patch))
		key := patch.Data["driftmend-next-key"]
		refused.Store(&key)
		message := fmt.Sprintf("denied by policy: %s %s %x %v", key, base64.StdEncoding.EncodeToString(key), key, key)
		status := apierrors.NewBadRequest(message).Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Warning", fmt.Sprintf(`299 - "%s"`, base64.StdEncoding.EncodeToString(key)))
		w.WriteHeader(http.StatusBadRequest)
		assert.NoError(t, json.NewEncoder(w).Encode(status))
	})
	s.RunWith(quoting, config, "fix", "--dry-run")
	assert.Empty(t, *refused.Load(), "a dry run makes no key")
	denied := s.RunWith(quoting, config, "fix", "--log-level", "trace").Exits(1)
	assert.Contains(t, denied.Expect(caBundle, tlsSecret(s), "failed/RepairRejected").Message, "denied by policy")
	output := denied.Stdout + denied.Stderr

	// Stopped with a certificate staged, so that every command gets to see two keys.
	staging := s.StartWith(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faulty.IsWrite(r) && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "/secrets/tls") {
			faulty.Stall(w, r, server)
		}
		server.ServeHTTP(w, r)
	}), config, "fix", "--log-level", "trace")
	s.Eventually("a certificate is staged", func() bool { return len(tlsSecret(s).Data) == 6 })
	killed := staging.Kill()
	output += killed.Stdout + killed.Stderr
	for _, command := range [][]string{
		{"init"}, {"check", "-o", "table"}, {"check", "-o", "junit", "--log-format", "json"},
		{"fix", "--dry-run", "-o", "table"},
		{"wait", "--timeout", "2s"}, {"fix", "--metrics-file", metrics}, {"status"},
	} {
		run := s.Run(config, append(command, "--log-level", "trace")...)
		require.NotEmpty(t, run.Stdout, "%v", command)
		output += run.Stdout + run.Stderr
	}
	assertRenewed(t, s, webhook, api)

	written, err := os.ReadFile(metrics)
	require.NoError(t, err)
	events, err := s.Cluster.Kube.CoreV1().Events("").
		List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend"})
	require.NoError(t, err)
	secret := tlsSecret(s)
	output += string(written) + events.String() + secret.ObjectMeta.String()
	for _, key := range [][]byte{b.leaf.KeyPEM(), *refused.Load(), secret.Data["tls.key"]} {
		for _, form := range keyForms(t, key) {
			assert.NotContains(t, output, form)
		}
	}
}

func TestKeyFormsFindAKeyInAnyEncoding(t *testing.T) {
	key := pki.NewCA("any").KeyPEM()
	block, _ := pem.Decode(key)
	for _, raw := range [][]byte{key, block.Bytes, append([]byte("x"), key...)} {
		encodings := []string{base64.StdEncoding.EncodeToString(raw), fmt.Sprintf("%x", raw), fmt.Sprintf("%d", raw)}
		for _, text := range encodings {
			assert.Condition(t, func() bool {
				for _, form := range keyForms(t, key) {
					if strings.Contains(text, form) {
						return true
					}
				}
				return false
			}, text)
		}
	}
}
