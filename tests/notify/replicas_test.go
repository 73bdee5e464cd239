package notify

import (
	"encoding/json"
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// changes returns all items of the messages so far, each as "NAME STATUS".
func (c *chat) changes() (all []string) {
	for _, body := range c.received() {
		var message struct {
			Changes []struct {
				Object struct{ Name string }
				Status string
			}
		}
		require.NoError(c.t, json.Unmarshal([]byte(body), &message))
		for _, change := range message.Changes {
			all = append(all, change.Object.Name+" "+change.Status)
		}
	}
	return all
}

func TestTwoReplicasRestartAndTellOnceWhicheverIsKilled(t *testing.T) {
	t.Parallel()
	for _, victim := range []string{"the one that began the rollout", "the other", "neither"} {
		t.Run(victim, func(t *testing.T) {
			t.Parallel()
			s, c := scenario.New(t), newChat(t)
			p := newPolicy(s, "policy")
			p.createSecret()
			s.SetCABundle(p.webhook, p.leaf.Root().PEM())
			s.Secret("db", objects.Data{"PASSWORD": "first"})
			names := []string{"a", "b", "c"}
			for _, name := range names {
				s.Deploy(name, objects.Hollow(), objects.EnvFromSecret("db"), objects.Annotated("driftmend.io/revisions", "true"))
			}
			config := s.Config("audit: false\nrestarts: {settle: 0s, soak: 1s}\ncaBundles: [%s]\n"+
				"notify: [{format: json, urlEnv: CHAT_URL, statuses: [fixed, failed, drifted]}]", p.entry())
			replicas := []scenario.Watcher{s.Watch(c.told(superuser), config), s.Watch(c.told(superuser), config)}
			s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
				if pod.Labels["revision.driftmend.io/secret-db"] != "" {
					return hollow.Creating
				}
				return hollow.Ready
			})
			s.NextSecond()

			s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})
			var began int
			s.Eventually("the canary is rolling", func() bool {
				began = slices.IndexFunc(replicas, func(w scenario.Watcher) bool {
					return len(w.Requests().Landed().To("deployments", "a")) > 0
				})
				return began >= 0
			})
			if i, isKilled := map[string]int{"the one that began the rollout": began, "the other": 1 - began}[victim]; isKilled {
				replicas[i].Kill()
			}
			s.SetCABundle(p.webhook, []byte("garbage"))
			s.SetHollowBehavior(nil)

			want := []string{p.webhook.Name + " fixed", "a fixed", "b fixed", "c fixed"}
			s.EventuallySucceeds("all is told", func() error {
				if told := c.changes(); len(told) < len(want) {
					return fmt.Errorf("only %q", told)
				}
				return nil
			})
			var writes audit.Events
			for _, w := range replicas {
				w.Signal(syscall.SIGTERM)
				writes = append(writes, w.Wait().Landed()...)
			}
			assert.ElementsMatch(t, want, c.changes())
			assert.Len(t, writes, len(want), "%s", writes.Strings())
		})
	}
}
