package fallback

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
)

func TestWhichWriteASourceAsksFor(t *testing.T) {
	const put, redirect, end = "write Secret shop/db-last-good", "redirect new pods", "end the redirect"
	now := time.Now()
	db := checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "db"}
	web := db.Sibling(checks.Deployment, "web")
	halt := func(s *Source) { s.Standing.Halted = true }
	for name, test := range map[string]struct {
		change     func(*Source)
		redirected bool
		write      string
	}{
		"content that has passed":           {change: func(*Source) {}, write: put},
		"content that changed a moment ago": {change: func(s *Source) { s.Changed = now }},
		"a user that has just turned ready": {change: func(s *Source) { s.Users[0].ReadySince = now }},
		"a restart that has just ended":     {change: func(s *Source) { s.Standing.Ended = now }},
		"a restart under way":               {change: func(s *Source) { s.Standing.UnderWay = true }},
		"a second user in doubt":            {change: func(s *Source) { s.Users = append(s.Users, User{Doubt: "is down"}) }},
		"a second user with no pod":         {change: func(s *Source) { s.Users = append(s.Users, User{}) }},
		"no user with a pod":                {change: func(s *Source) { s.Users[0].ReadySince = time.Time{} }},
		"someone else's object":             {change: func(s *Source) { s.Copy.Exists, s.Copy.Taken = false, true }},
		"a halt":                            {change: halt, write: redirect},
		"a halt that has its redirect":      {change: halt, redirected: true},
		"a halt with no copy":               {change: func(s *Source) { halt(s); s.Copy.Exists = false }},
		"a halt, and a copy that is alike":  {change: func(s *Source) { halt(s); s.Copy.Differing = nil }},
		"a halt, and a key that is new":     {change: func(s *Source) { halt(s); s.Users[0].Needs = []string{"new"} }},
		"a halt that has ended":             {change: func(*Source) {}, redirected: true, write: end},
		"an opt-out during a halt": {change: func(s *Source) { halt(s); s.Wanted = false }, redirected: true,
			write: end},
		"a copy deleted during a halt": {change: func(s *Source) { halt(s); s.Copy.Exists = false }, redirected: true,
			write: end},
		"a source deleted during a halt": {change: func(s *Source) { s.Exists, s.Wanted = false, false },
			redirected: true},
	} {
		s := Source{
			Object: db, Exists: true, Wanted: true, Changed: now.Add(-time.Hour),
			Copy:  Copy{Object: CopyOf(db), Exists: true, Differing: sets.New("key"), keys: sets.New("key")},
			Users: []User{{Workload: web, Needs: []string{"key"}, ReadySince: now.Add(-time.Hour)}},
		}
		test.change(&s)
		redirects := map[checks.Object]Redirect{}
		if test.redirected {
			redirects[db] = Redirect{workloads: listOf([]checks.Object{web})}
		}
		o := &Observer{
			Options:   Options{Enabled: true, StateNamespace: "ops", Probation: time.Minute},
			Redirects: func() (map[checks.Object]Redirect, error) { return redirects, nil },
			policy:    func() (bool, error) { return true, nil },
		}

		var writes string
		for _, repair := range o.Judge(t.Context(), s, now).Finding.Repairs {
			writes += repair.Name
		}

		assert.Equal(t, test.write, writes, name)
	}
}
