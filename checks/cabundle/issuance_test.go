package cabundle

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

func TestTheNextStepOfIssuing(t *testing.T) {
	const (
		good, due, expired = 200 * day, 100 * day, -day
		ok, issue          = "ok/Healthy", ": issue a certificate"
	)
	type world = *issuingWorld
	// stagedAt has the API server's clock differ from ours by offset.
	stagedAt := func(w world, offset time.Duration) {
		w.step(1)
		w.secret.ManagedFields = []metav1.ManagedFieldsEntry{{
			Time:     new(metav1.NewTime(time.Now().Add(offset))),
			FieldsV1: metav1.NewFieldsV1(`{"f:data":{"f:driftmend-next-cert":{}}}`),
		}}
	}
	renewed := func(w world) { w.step(3); w.reload(0); w.reload(1) }
	for _, c := range []struct {
		name           string
		left           time.Duration
		change         func(world)
		secret, holder string
	}{
		{"just over a third is left", year/3 + time.Hour, func(world) {}, ok, ok},
		{"just under a third is left", year/3 - time.Hour, func(world) {}, "drifted/RenewalDue" + issue, ok},
		{"expired", expired, func(world) {}, "drifted/SourceExpired" + issue, "drifted/SourceExpired"},
		{"absent", good, func(w world) { w.secret = nil }, "drifted/SourceMissing" + issue, "drifted/SourceMissing"},
		{"an empty placeholder", good, func(w world) {
			w.secret.Data = nil
		}, "drifted/SourceInvalid" + issue, "drifted/SourceInvalid"},
		{"another key", good, func(w world) {
			w.secret.Data["tls.key"] = newIssuingWorld(w.t, good).secret.Data["tls.key"]
		}, "drifted/SourceInvalid" + issue, ok},
		{"the CA comes before the leaf", good, func(w world) {
			w.secret.Data["tls.crt"] = slices.Concat(w.secret.Data["ca.crt"], w.secret.Data["tls.crt"])
		}, "drifted/SourceInvalid" + issue, ok},
		{"a name is lacking", good, func(w world) {
			w.issue.Services = []string{"more"}
		}, "drifted/NameMismatch" + issue, ok},
		{"the CA is only in the bundles", good, func(w world) { delete(w.secret.Data, "ca.crt") }, ok, ok},
		{"the CA is only in the other bundle", good, func(w world) {
			delete(w.secret.Data, "ca.crt")
			*w.bundle(0) = nil
		}, ok, "drifted/EmptyBundle: patch caBundle"},
		{"the CA is lost", good, func(w world) {
			delete(w.secret.Data, "ca.crt")
			*w.bundle(0), *w.bundle(1) = nil, nil
		}, "drifted/SourceInvalid" + issue, "drifted/SourceInvalid"},
		{"an adopted bundle has a spare CA", good, func(w world) {
			*w.bundle(0) = slices.Concat(*w.bundle(0), *newIssuingWorld(w.t, good).bundle(0))
		}, ok, ok},

		{"not adopted", due, func(w world) { w.issue.Adopt = false }, "failed/SecretNotOurs", ok},
		{"ignored", due, func(w world) {
			w.secret.Annotations = map[string]string{checks.IgnoreAnnotation: "true"}
		}, "skipped/Ignored", ok},
		{"a token", due, func(w world) { w.secret.Type = corev1.SecretTypeServiceAccountToken }, "failed/SourceInvalid", ok},
		{"the other layout", due, func(w world) {
			w.secret.Type, w.issue.Keys = corev1.SecretTypeOpaque, KeysCertgen
		}, "failed/SourceInvalid", ok},
		{"a holder is ignored", due, func(w world) {
			w.holders[1].Annotations = map[string]string{checks.IgnoreAnnotation: "true"}
		}, "failed/IssuingBlocked", ok},
		{"a holder is absent", due, func(w world) { w.holders = w.holders[:1] }, "failed/IssuingBlocked", ok},
		{"a holder is absent, with nothing to lose", expired, func(w world) {
			w.holders = w.holders[:1]
		}, "drifted/SourceExpired" + issue, "drifted/SourceExpired"},
		{"a holder is absent, and may have the only copy of the CA", good, func(w world) {
			delete(w.secret.Data, "ca.crt")
			*w.bundle(0), w.holders = nil, w.holders[:1]
		}, "failed/IssuingBlocked", "drifted/SourceInvalid"},
		{"a holder calls it by URL", due, func(w world) {
			w.holders[1].Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{
				URL: new("https://policy.example.com"), CABundle: *w.bundle(1),
			}
		}, "failed/IssuingBlocked", ok},
		{"a holder calls it by URL, and the Secret was deleted", good, func(w world) {
			w.holders[1].Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{
				URL: new("https://policy.example.com"), CABundle: *w.bundle(1),
			}
			w.secret = nil
		}, "failed/IssuingBlocked", "drifted/SourceMissing"},
		{"a holder calls another server by URL", due, func(w world) {
			w.holders[1].Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{
				URL: new("https://policy.example.com"), CABundle: *newIssuingWorld(w.t, good).bundle(0),
			}
		}, "drifted/RenewalDue" + issue, ok},

		{"staged", due, func(w world) { w.step(1) }, "drifted/NewCAMissing", "drifted/NewCAMissing: add the new CA"},
		{"staged by a clock that is a little ahead", due, func(w world) {
			stagedAt(w, -4*time.Minute)
		}, "drifted/NewCAMissing", "drifted/NewCAMissing: add the new CA"},
		{"staged by a clock that is far ahead", due, func(w world) {
			stagedAt(w, -6*time.Minute)
		}, "drifted/RenewalDue" + issue, ok},
		{"staged, and one bundle lost it", due, func(w world) {
			w.step(2)
			*w.bundle(1) = w.secret.Data["ca.crt"]
		}, "drifted/NewCAMissing", ok},
		{"staged, and trusted", due, func(w world) { w.step(2) }, "drifted/CertificateStaged: move it to tls.crt", ok},
		{"staged without a name", due, func(w world) {
			w.step(2)
			w.issue.Services = []string{"more"}
		}, "drifted/NameMismatch" + issue, "drifted/OldCAUnused: drop the old CA"},
		{"staged for a name that has gone", good, func(w world) {
			w.issue.Services = []string{"more"}
			w.step(2)
			w.issue.Services = nil
		}, "drifted/CertificateStaged: move it to tls.crt", ok},
		{"one pod has yet to reload", due, func(w world) { w.step(3); w.reload(0) }, ok, "pending/AwaitingReload"},
		{"one pod does not reload", due, func(w world) {
			w.step(3)
			w.reload(0)
			time.Sleep(apps.KubeletRefresh)
		}, ok, "warning/StalePods"},
		{"one pod is not ready", due, func(w world) { renewed(w); w.pods[1].unready = true }, ok, "warning/OldCAKept"},
		{"one pod is out of reach", due, func(w world) {
			renewed(w)
			w.pods[1].unreachable = true
		}, ok, "warning/NotSeenLive"},
		{"every pod has reloaded", due, renewed, ok, "drifted/OldCAUnused: drop the old CA"},
		{"done, and no longer under adopt", due, func(w world) { renewed(w); w.step(1); w.issue.Adopt = false }, ok, ok},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newIssuingWorld(t, c.left)
				c.change(w)
				var got []string
				for _, finding := range w.observe(atOnce)[:2] {
					verdict := fmt.Sprint(finding.Status, "/", finding.Reason)
					for _, repair := range finding.Repairs {
						verdict += ": " + repair.Name
					}
					got = append(got, verdict)
					assert.NotContains(t, fmt.Sprintf("%+v", finding), strings.Trim(fmt.Sprintf("%d", []byte("PRIVATE KEY")), "[]"))
				}
				assert.Equal(t, []string{c.secret, c.holder}, got)
			})
		})
	}
}

func TestTheFirstCertificateOfAChainToEndMakesItDue(t *testing.T) {
	for _, ending := range []string{"none", "root", "intermediate", "leaf"} {
		issue := func(parent *signer, name, host string) *signer {
			if name == ending {
				return sign(parent, name, host, 30*day)
			}
			return sign(parent, name, host, year)
		}
		root := issue(nil, "root", "")
		intermediate := issue(root, "intermediate", "")
		leaf := issue(intermediate, "leaf", metrics.Host())
		der, err := x509.MarshalPKCS8PrivateKey(leaf.key)
		require.NoError(t, err)
		secret := data{
			"ca.crt": pemOf(root, sign(nil, "unrelated", "", day)), "tls.crt": pemOf(leaf, intermediate),
			"tls.key": pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}),
		}

		due := readCertificate(secret, Issue{}.keys(), secret, []string{metrics.Host()}, now).due

		if ending == "none" {
			assert.Nil(t, due)
		} else if assert.NotNil(t, due, ending) {
			assert.Equal(t, ReasonRenewalDue, due.reason)
			assert.Contains(t, due.message, strconv.Quote(ending))
		}
	}
}

func TestASlowRunNeverDropsTheCAThatAnotherHasJustAdded(t *testing.T) {
	for overtakenAt := range 4 {
		synctest.Test(t, func(t *testing.T) {
			w := newIssuingWorld(t, 100*day)
			w.secret.Annotations = map[string]string{issuedAnnotation: "true"}
			var mu sync.Mutex
			requests := 0
			for _, finding := range w.observe(func(request func()) {
				mu.Lock()
				defer mu.Unlock()
				if requests++; requests == overtakenAt+1 {
					w.step(2)
				}
				request()
			}) {
				if finding.Reason == ReasonOldCAUnused {
					assert.False(t, w.writesOf(finding.Repairs[0].Action)[0](), "overtaken at request %d", overtakenAt)
				}
			}
			assert.Len(t, certs.Parse(slices.Concat(*w.bundle(0), *w.bundle(1))), 4)
		})
	}
}

// chaos is three runs and a kubelet that act in a seeded order, also between any two
// requests of an observation. A run may be killed before any of its writes.
type chaos struct {
	*issuingWorld
	mu     sync.Mutex
	random *rand.Rand
	// queued holds, for each run, the writes that it has decided on and not yet sent.
	queued [3][]guardedWrite
	// served holds every certificate that the Secret has offered to the pods.
	served certs.List
}

func (c *chaos) decide(run int, findings []checks.Finding) {
	findings = slices.DeleteFunc(findings, func(f checks.Finding) bool { return len(f.Repairs) == 0 })
	if len(findings) > 0 {
		c.queued[run] = c.writesOf(findings[c.random.IntN(len(findings))].Repairs[0].Action)
	}
}

// act lets one thing happen, and then holds the world to the promises.
func (c *chaos) act() {
	switch run, pod, roll := c.random.IntN(3), c.random.IntN(2), c.random.IntN(16); {
	case roll == 0:
		c.queued[run] = nil
	case roll == 1:
		// With no Secret and a pod unseen, a killed run's CA cannot be told from one in use, and stays.
		c.pods[pod].unready = c.secret != nil && c.random.IntN(3) == 0
	case roll < 4:
		c.reload(pod)
	case len(c.queued[run]) == 0:
		c.decide(run, c.observe(atOnce))
	case c.queued[run][0]():
		c.queued[run] = c.queued[run][1:]
	default:
		c.queued[run] = nil
	}

	chains := []certs.List{c.pods[0].serves, c.pods[1].serves}
	if c.secret != nil {
		chains = append(chains, certs.Parse(c.secret.Data["tls.crt"]))
		c.served = c.served.With(time.Now(), chains[2]...)
	}
	for i := range c.holders {
		bundle := certs.Parse(*c.bundle(i))
		for _, chain := range chains {
			assert.True(c.t, bundle.Verifies(chain, metrics.Host(), time.Now()),
				"holder %d fails a pod, or one that starts now", i)
		}
		assert.LessOrEqual(c.t, len(bundle), 2, "holder %d has grown", i)
	}
}

func TestKilledAndConcurrentRunsKeepEveryRequestWorking(t *testing.T) {
	for seed := range uint64(32) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				c := &chaos{issuingWorld: newIssuingWorld(t, 100*day), random: rand.New(rand.NewPCG(seed, 17))}
				if c.served = c.pods[0].serves; seed%2 == 1 {
					c.secret = nil
				}
				for range 10 {
					c.decide(c.random.IntN(3), c.observe(func(request func()) {
						c.mu.Lock()
						defer c.mu.Unlock()
						for c.random.IntN(5) < 2 {
							c.act()
						}
						request()
					}))
					time.Sleep(time.Duration(c.random.IntN(12)) * time.Second)
				}

				time.Sleep(creationTime)
				for range 4 {
					c.step(1)
					for pod := range c.pods {
						c.pods[pod].unready = false
						c.reload(pod)
					}
				}
				for _, finding := range c.observe(atOnce) {
					assert.Equal(t, checks.OK, finding.Status, finding.Message)
				}
				require.Len(t, c.secret.Data, 3)
				assert.Len(t, c.served.With(time.Now(), c.pods[0].serves...), 2, "the old certificate, and one new one")
				assert.Equal(t, c.secret.Data["ca.crt"], *c.bundle(0))
				assert.Equal(t, c.secret.Data["ca.crt"], *c.bundle(1))
			})
		})
	}
}
