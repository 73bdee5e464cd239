package notify

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestEachServiceHearsOfAFaultOnceAndOfItsEndOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s, "policy")
	chats, notify, env := map[string]*chat{}, "notify:", []string{"DRIFTMEND_CLUSTER_NAME=east"}
	for _, format := range []string{"slack", "teams", "googleChat", "json"} {
		chats[format] = newChat(t)
		notify += fmt.Sprintf("\n- {format: %s, urlEnv: %[1]s_URL}", format)
		env = append(env, format+"_URL="+chats[format].url)
	}
	config := p.config(notify)
	job := s.LeastPrivileged(config)
	job.Env = env

	first := s.RunWith(job, config, "fix", "--log-level=trace").Exits(1)
	fault := first.Expect("ca-bundle", p.webhook, "failed/SourceMissing")
	again := s.RunWith(job, config, "fix", "--no-events").Exits(1).WritesNothing()
	p.createSecret()
	last := s.RunWith(job, config, "fix").Exits(0)
	s.RunWith(job, config, "fix").Exits(0).WritesNothing()

	require.NotEmpty(t, fault.Hint)
	for format, c := range chats {
		messages := c.received()
		require.Len(t, messages, 2, format)
		for _, fact := range []string{failed, p.webhook.Name, fault.Message, fault.Hint} {
			assert.Contains(t, messages[0], fact, format)
		}
		assert.Contains(t, messages[1], resolved, format)
	}
	for _, run := range []scenario.Result{first, again, last} {
		assert.NotContains(t, run.Stdout+run.Stderr, token)
		assert.Empty(t, run.Requests.Forbidden().Strings())
	}
}

func TestAMessageThatFailedGoesWithTheNextRun(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p, c := newPolicy(s, "policy"), newChat(t)
	p.createSecret()
	config := p.config("notify: [{format: json, urlEnv: CHAT_URL, statuses: [fixed]}]")

	c.down.Store(true)
	fix := s.RunWith(c.told(superuser), config, "fix").Exits(0)
	fix.Expect("ca-bundle", p.webhook, "fixed/InvalidBundle")
	assert.Contains(t, fix.Stderr, "503 Service Unavailable")
	assert.NotContains(t, fix.Stderr, token)

	c.down.Store(false)
	s.RunWith(c.told(superuser), config, "fix").Exits(0)
	s.RunWith(c.told(superuser), config, "fix").Exits(0).WritesNothing()
	assert.Equal(t, []string{"driftmend in east: 1 fixed"}, c.titles())
}

func TestRunsThatSeeOnlyAPartOrWriteNothingEndNoFault(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p, c := newPolicy(s, "policy"), newChat(t)
	config, job := p.config(toChat), c.told(superuser)

	assert.Contains(t, s.RunWith(job, config, "check").Exits(1).WritesNothing().Stderr, "check sends nothing")
	for _, args := range [][]string{{"fix", "--dry-run"}, {"fix", "--no-notify", "--no-events"}} {
		s.RunWith(job, config, args...).Exits(1).WritesNothing()
	}
	assert.Empty(t, c.received())
	s.RunWith(job, config, "fix").Exits(1)

	s.RunWith(job, config, "fix", "--only=sidecar").Exits(0).WritesNothing()
	s.RunWith(job, config, "fix", "--namespace", s.StateNamespace).Exits(0).WritesNothing()
	s.RunWith(job, config, "fix", "--workload", s.Namespace+"/deployment/typo").Exits(1).WritesNothing()
	s.RunWith(job, config, "fix", "--source", "secret/typo").Exits(1).WritesNothing()
	blind := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, "webhookconfigurations") {
			faulty.Fail(w, r, server)
			return
		}
		faulty.Pass(w, r, server)
	})
	s.RunWith(c.told(blind), config, "fix", "--timeout=3s").Exits(3)
	s.RunWith(job, config, "fix").Exits(1)
	assert.Equal(t, []string{failed}, c.titles())

	s.RunWith(job, s.Config("audit: false\n"+toChat), "fix").Exits(0)
	assert.Equal(t, []string{failed, resolved}, c.titles(), "its entry has left the config")
}

func TestRunsAtOnceSendOneMessage(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p, c := newPolicy(s, "policy"), newChat(t)
	var runs []*scenario.Process
	for range 3 {
		runs = append(runs, s.StartWith(c.told(superuser), p.config(toChat), "fix"))
	}
	for _, run := range runs {
		run.Wait().Exits(1)
	}
	assert.Equal(t, []string{failed}, c.titles())
}

// block has the broken webhook refuse all writes of some API groups in the state namespace.
func (p policy) block(t *testing.T, groups ...string) {
	p.s.Update(p.webhook, func() {
		hook := &p.webhook.Webhooks[0]
		hook.NamespaceSelector.MatchLabels[corev1.LabelMetadataName] = p.s.StateNamespace
		hook.Rules = []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
			Rule: admissionv1.Rule{
				APIGroups: groups, APIVersions: []string{"*"}, Resources: []string{"*"},
				Scope: new(admissionv1.NamespacedScope),
			},
		}}
	})
	p.s.Eventually("writes are refused", func() bool {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := p.s.Cluster.Kube.CoreV1().Secrets(p.s.StateNamespace).Create(t.Context(), secret, dryRun)
		return err != nil
	})
}

func TestAWebhookThatRefusesOurWritesIsToldOf(t *testing.T) {
	t.Parallel()
	t.Run("once, if it lets Leases pass", func(t *testing.T) {
		t.Parallel()
		s := scenario.New(t)
		p, c := newPolicy(s, "policy"), newChat(t)
		p.block(t, "", "apps", "batch")
		for range 2 {
			s.RunWith(c.told(superuser), p.config(toChat), "fix").Exits(1)
		}
		assert.Equal(t, []string{failed}, c.titles())
	})
	t.Run("with a caveat, if it refuses everything", func(t *testing.T) {
		t.Parallel()
		s := scenario.New(t)
		p, c := newPolicy(s, "policy"), newChat(t)
		p.block(t, "*")
		fix := s.RunWith(c.told(superuser), p.config(toChat), "fix").Exits(1)
		require.Equal(t, []string{failed}, c.titles())
		assert.Contains(t, c.received()[0], "it may come again")
		assert.Contains(t, fix.Stderr, "failed calling webhook")
	})
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s, "policy")
	p.createSecret()
	for notify, want := range map[string]string{
		"[{format: irc, urlEnv: A}]": `"irc" is not one of slack, teams, googleChat, json`,
		"[{format: slack}]":          `"urlEnv" is required`,
		"[{format: slack, urlEnv: 'https://example.com/" + token + "'}]": "the name of an environment variable",
		"[{format: slack, urlEnv: A, statuses: [ok]}]":                   `"ok" is not one of failed`,
		"[{format: slack, urlEnv: A, statuses: []}]":                     "nothing would be told",
		"[{format: slack, urlEnv: A}, {format: json, urlEnv: A}]":        "have the urlEnv A",
		"[{format: slack, urlEnv: BAD}]":                                 "BAD does not hold a URL",
	} {
		badURL := scenario.RunOptions{Env: []string{"BAD=example.com/" + token}}
		fix := s.RunWith(badURL, p.config("notify: "+notify), "fix").Exits(2).WritesNothing()
		assert.Contains(t, fix.Stderr, want)
		assert.NotContains(t, fix.Stderr, token)
	}

	unset := s.Run(p.config(toChat), "fix").Exits(0)
	unset.Expect("ca-bundle", p.webhook, "fixed/InvalidBundle")
	assert.Contains(t, unset.Stderr, "CHAT_URL is not set")
}

func TestAnUnlistedWebhookThatFailsClosedIsNeverQuiet(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	closed, open, c := newPolicy(s, "closed"), newPolicy(s, "open"), newChat(t)
	s.Update(open.webhook, func() { open.webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore) })
	config := s.Config("revisions: {enabled: false}\n%s", toChat)
	job := c.told(s.LeastPrivileged(config))

	check := s.RunWith(job, config, "check").Exits(1)
	check.Expect("ca-bundle", closed.webhook, "drifted/InvalidBundle")
	check.Expect("ca-bundle", open.webhook, "warning/InvalidBundle")
	s.RunWith(job, config, "check", "--hook").Exits(0)
	for range 2 {
		s.RunWith(job, config, "fix").Exits(0).RepairsNothing().Expect("ca-bundle", closed.webhook, "warning/InvalidBundle")
	}
	s.SetCABundle(closed.webhook, closed.leaf.Root().PEM())
	s.RunWith(job, config, "fix").Exits(0)

	assert.Equal(t, []string{"driftmend in east: 1 warning", resolved}, c.titles())
	for name, want := range map[string]int{closed.webhook.Name: 1, open.webhook.Name: 0} {
		about := metav1.ListOptions{FieldSelector: "involvedObject.name=" + name}
		events, err := s.Cluster.Kube.CoreV1().Events(metav1.NamespaceDefault).List(t.Context(), about)
		require.NoError(t, err)
		assert.Len(t, events.Items, want, name)
	}
}
