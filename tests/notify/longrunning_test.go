package notify

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAScheduleRepairsWhileItsEndpointHangsAndAJobGoesOnFromItsRecord(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	stuck, other, c := newPolicy(s, "stuck"), newPolicy(s, "other"), newChat(t)
	other.createSecret()
	config := s.Config("audit: false\nrevisions: {enabled: false}\ncaBundles: [%s, %s]\n%s",
		stuck.entry(), other.entry(), toChat)
	c.hanging.Store(true)
	address := s.Cluster.NewAddress().String() + ":8080"
	scheduled := s.StartWith(c.told(superuser), config, "fix", "--schedule=@every 200ms", "--listen", address)
	s.Eventually("a message is on its way", func() bool { return c.tries.Load() == 1 })
	c.hanging.Store(false)

	s.SetCABundle(other.webhook, []byte("garbage"))
	s.Eventually("the other bundle is repaired", func() bool { return string(s.CABundle(other.webhook)) != "garbage" })
	assert.NotContains(t, scheduled.Stderr(), "was not delivered", "the repair has not waited for the endpoint")

	s.Eventually("the message has come", func() bool { return len(c.received()) > 0 })
	runs := strings.Count(scheduled.Stderr(), "run ended")
	s.Eventually("more runs have ended", func() bool { return strings.Count(scheduled.Stderr(), "run ended") > runs+2 })
	scheduled.Signal(syscall.SIGTERM)
	assert.Contains(t, scheduled.Wait().Exits(0).Stderr, "no answer within 10s")

	s.RunWith(c.told(superuser), config, "fix").Exits(1)
	assert.Equal(t, []string{failed}, c.titles())
}

func TestAWatcherRetriesWithoutAnEventAndTellsNothingOfWhatItRepairsAtOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p, c := newPolicy(s, "policy"), newChat(t)
	config := p.config(toChat)
	c.down.Store(true)
	w := s.Watch(c.told(s.LeastPrivileged(config, "--watch")), config)
	s.Eventually("a message has failed", func() bool { return c.tries.Load() > 0 })
	c.down.Store(false)
	s.Eventually("it has come", func() bool { return len(c.received()) == 1 })

	p.createSecret()
	w.Await("ca-bundle", p.webhook, "fixed/InvalidBundle")
	s.SetCABundle(p.webhook, nil)
	w.Await("ca-bundle", p.webhook, "fixed/EmptyBundle")
	s.Eventually("its end is told", func() bool { return len(c.received()) >= 2 })

	assert.Equal(t, 1, w.Passes())
	w.Stop()
	assert.Equal(t, []string{failed, resolved}, c.titles())
}
