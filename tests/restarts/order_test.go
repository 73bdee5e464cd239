package restarts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func after(workloads string) objects.Tweak { return objects.Annotated("driftmend.io/after", workloads) }

func TestCacheAndItsExporterShareAPassword(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := objects.Service("redis")
	s.Create(service)
	port := service.Spec.Ports[0].TargetPort.String()
	// By name and by size, the exporter would be the canary.
	redis := s.Deploy("redis", reading(s, "db"), scratch("/www"), objects.LingerOnExit(2),
		objects.Shell(`echo ok > /www/$PASSWORD; exec httpd -f -p `+port+` -h /www`),
		readyIf(`wget -qO- http://127.0.0.1:`+port+`/$PASSWORD`))
	login := `timeout 3 wget -qO- http://$REDIS_SERVICE_HOST:$REDIS_SERVICE_PORT/$PASSWORD`
	exporter := s.Deploy("exporter", reading(s, "db"), after("deployment/redis"),
		objects.Shell(login+` && exec sleep 3600`), readyIf(login))
	config := configFor("", s)
	baseline(s, config)

	set(s, "db", "second")
	fix := s.Run(config, "fix").Exits(0)

	require.Equal(t, []string{nameOf(redis), nameOf(exporter)}, rolled(fix))
	fix.Expect(revision, exporter, fixed)
}

func TestOrderHoldsOnlyForASourceThatIsShared(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	server := hollowReader(s, "server", "db")
	client := s.Deploy("client", objects.Hollow(), reading(s, "db", "own"), after("deploy/server, statefulset/absent"))
	config := configFor("", s)
	baseline(s, config)
	s.Update(server, func() { server.Spec.Paused = true })
	set(s, "own", "second")
	s.Run(config, "fix").Exits(0).Expect(revision, client, fixed)
	s.NextSecond()

	set(s, "db", "second")
	waiting := s.Run(config, "fix").Exits(0).RepairsNothing()

	assert.Contains(t, waiting.Expect(revision, client, "pending/AwaitingPredecessor").Hint, nameOf(server))
	waiting.Expect(revision, server, "pending/Paused")
	s.Update(server, func() { server.Spec.Paused = false })
	heals(s, config)
}

func TestOrderThatIsACycle(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	a := s.Deploy("a", objects.Hollow(), reading(s, "db"), after("deployment/b"))
	b := s.Deploy("b", objects.Hollow(), reading(s, "db"), after("deployment/a"))
	config := configFor("", s)

	check := s.Run(config, "check").Exits(1)

	assert.Contains(t, check.Expect(revision, a, "failed/InvalidAnnotation").Message,
		"by way of deployment/b, deployment/a")
	check.Expect(revision, b, "failed/InvalidAnnotation")
	s.Update(b, func() { delete(b.Annotations, "driftmend.io/after") })
	heals(s, config)
}
