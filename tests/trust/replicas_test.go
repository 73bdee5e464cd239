package trust

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestRenewalUnderTwoReplicasOutlivesEither(t *testing.T) {
	t.Parallel()
	for _, killsIssuer := range []bool{true, false} {
		t.Run(fmt.Sprint("the one that staged the certificate is killed: ", killsIssuer), func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			webhook, api := newHolders(s, b)
			config := issuing(s, "issue: {adopt: true}", webhook, api)
			stopReloading := reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)

			replicas := []scenario.Watcher{
				s.StartWatching(scenario.RunOptions{}, config), s.StartWatching(scenario.RunOptions{}, config),
			}
			var victim int
			s.Eventually("a certificate is staged", func() bool {
				victim = slices.IndexFunc(replicas, func(w scenario.Watcher) bool {
					return len(w.Requests().Landed().To("secrets", "tls")) > 0
				})
				return victim >= 0
			})
			if !killsIssuer {
				victim = 1 - victim
			}
			replicas[victim].Kill()

			s.Eventually("only the new CA is left", func() bool {
				ca := string(tlsSecret(s).Data["ca.crt"])
				return ca != string(b.ca.PEM()) && string(s.CABundle(webhook)) == ca && string(s.CABundle(api)) == ca
			})
			assert.Equal(t, 1, stopReloading(), "certificates that were served")
			assertRenewed(t, s, webhook, api)
			replicas[1-victim].Stop()
		})
	}
}
