package clusters

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// chat is an endpoint on loopback for the format json.
type chat struct {
	url string

	mutex    sync.Mutex
	received []string
}

// newChat answers a message only once release is closed. With nil, it answers at once.
func newChat(t *testing.T, release <-chan struct{}) *chat {
	c := &chat{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var message struct{ Title string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&message))
		c.mutex.Lock()
		c.received = append(c.received, message.Title)
		c.mutex.Unlock()
		if release != nil {
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *chat) titles() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.received)
}

func (c *chat) told(options scenario.RunOptions) scenario.RunOptions {
	options.Env = append(options.Env, "CHAT_URL="+c.url)
	return options
}

func toChat(statuses string) string {
	return "\nnotify: [{format: json, urlEnv: CHAT_URL, statuses: [" + statuses + "]}]"
}

func TestEachClusterHasItsOwnMessagesAndRecord(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	deployReader(east)
	deployReader(west)
	c, config := newChat(t, nil), east.Config(noWaits)+toChat("failed, unknown")
	many := c.told(contexts{"east": access(east), "west": access(west), "lab": switchedOff(east)}.options(t, east))
	both := []string{"fix", "--context", "east", "--context", "west"}
	east.RunWith(many, config, both...).Exits(0)
	crashWhenRolled(east)
	crashWhenRolled(west)
	rotate(east)
	rotate(west)

	east.RunWith(many, config, both...).Exits(1)
	east.RunWith(many, config, "fix", "--all-contexts", "--dry-run").Exits(1)
	east.RunWith(many, config, "check", "--all-contexts").Exits(1)
	east.RunWith(many, config, "fix", "--all-contexts").Exits(1)

	assert.ElementsMatch(t, []string{
		"driftmend in east: 1 failed", "driftmend in west: 1 failed", "driftmend in lab: 1 unknown",
	}, c.titles())
}

func TestASlowEndpointDelaysNoOtherContext(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	_, config := webhook(s, false)
	release := make(chan struct{})
	c := newChat(t, release)
	many := c.told(contexts{"one": access(s), "other": access(s)}.options(t, s))

	fix := s.StartWith(many, config+toChat("fixed"), "fix", "--all-contexts")
	s.Eventually("the second context is done", func() bool {
		return strings.Contains(fix.Stderr(), "1 of 2 clusters done")
	})
	close(release)

	assert.NotContains(t, fix.Wait().Exits(0).Stderr, "was not delivered", "it has not waited for the first to give up")
	assert.Len(t, c.titles(), 1)
}

func TestALaptopCallsTheClusterAsItsInstallationDoes(t *testing.T) {
	t.Parallel()
	s, c := scenario.New(t), newChat(t, nil)
	_, config := webhook(s, false)
	install(t, s, root, s.StateNamespace, "driftmend", config+toChat("fixed"),
		"clusterName=Dublin 2", "notify.secretName=chat")

	s.RunWith(c.told(laptop(scenario.RunOptions{})), "", "fix", "--installed", s.StateNamespace).Exits(0)

	assert.Equal(t, []string{"driftmend in Dublin 2: 1 fixed"}, c.titles())
}
