// Package notify holds the scenarios of notifications, and of the metrics that alerts rest on.
package notify

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.ControlPlane, Programs: []string{scenario.Driftmend}})
}

// token is the secret part of every URL.
const token = "T0-never-printed"

// chat is an endpoint on loopback.
type chat struct {
	t   *testing.T
	url string
	// down makes it answer 503, and hanging makes it never answer.
	down, hanging atomic.Bool
	tries         atomic.Int32

	mutex  sync.Mutex
	bodies []string
}

func newChat(t *testing.T) *chat {
	c := &chat{t: t}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	c.url = server.URL + "/" + token
	return c
}

func (c *chat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	assert.NoError(c.t, err)
	down, hanging := c.down.Load(), c.hanging.Load()
	c.tries.Add(1)
	switch {
	case hanging:
		<-r.Context().Done()
	case down:
		http.Error(w, "cannot serve "+r.URL.Path, http.StatusServiceUnavailable)
	default:
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.bodies = append(c.bodies, string(body))
	}
}

func (c *chat) received() []string {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return slices.Clone(c.bodies)
}

// titles returns those of the messages so far, which must be in the json format.
func (c *chat) titles() (titles []string) {
	for _, body := range c.received() {
		var message struct{ Title string }
		require.NoError(c.t, json.Unmarshal([]byte(body), &message))
		titles = append(titles, message.Title)
	}
	return titles
}

// told adds the chat's URL, and the cluster's name, to the environment of a run.
func (c *chat) told(options scenario.RunOptions) scenario.RunOptions {
	options.Env = append(options.Env, "CHAT_URL="+c.url, "DRIFTMEND_CLUSTER_NAME=east")
	return options
}

const (
	toChat   = "notify: [{format: json, urlEnv: CHAT_URL}]"
	failed   = "driftmend in east: 1 failed"
	resolved = "driftmend in east: 1 resolved"
)

var superuser scenario.RunOptions

// policy is a webhook whose bundle is corrupt, and cannot be repaired until its Secret exists.
type policy struct {
	s       *scenario.Scenario
	webhook *admissionv1.ValidatingWebhookConfiguration
	leaf    *pki.Cert
}

func newPolicy(s *scenario.Scenario, name string) policy {
	p := policy{s: s, leaf: pki.NewCA("policy-ca").Issue(s.Service(name).DNSNames())}
	s.LocalBackend(name, p.leaf)
	p.webhook = objects.ValidatingWebhook(s.Service(name), []byte("garbage"))
	s.Create(p.webhook)
	return p
}

func (p policy) secret() string { return p.webhook.Webhooks[0].ClientConfig.Service.Name + "-tls" }

func (p policy) createSecret() { p.s.Secret(p.secret(), objects.TLSData(p.leaf)) }

func (p policy) entry() string {
	return fmt.Sprintf("{target: validatingwebhookconfiguration/%s, secret: $NS/%s}", p.webhook.Name, p.secret())
}

func (p policy) config(notify string) string {
	return p.s.Config("audit: false\nrevisions: {enabled: false}\ncaBundles: [%s]\n%s", p.entry(), notify)
}
