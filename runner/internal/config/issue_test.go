package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestIssue(t *testing.T) {
	const a, b = "{target: crd/a.example.com, ", "{target: crd/b.example.com, "
	for _, test := range []struct{ entries, fault string }{
		{a + "secret: n/tls, issue: }", ""},
		{a + "secret: n/tls, issue: {validity: 1h, keys: certgen, adopt: true, services: [x]}}", ""},
		{a + "secret: n/tls, issue: {}}, " + b + "secret: n/tls}", ""},
		{a + "secret: n/tls, issue: {}}, " + b + "secret: n/tls, issue: {validity: 8760h, keys: tls}}", ""},
		{a + "secret: n/tls, issue: {services: [x]}}, " + a + "secret: n/other}", ""},
		{a + "secret: n/tls, issue: {validity: 59m}}", "issue.validity: 59m0s is too short"},
		{a + "secret: n/tls, issue: {validity: 0}}", "issue.validity: 0s is too short"},
		{a + "secret: n/tls, issue: {validity: 1y}}", "expected a duration"},
		{a + "secret: n/tls, restartStale: true, issue: {validity: 2h}}", "must be at least 3h6m30s"},
		{a + "secret: n/tls, issue: {keys: pem}}", `"pem" is not tls or certgen`},
		{a + "secret: n/tls, issue: {services: [x.n.svc]}}", "is not a Service's name"},
		{a + "issue: {}}, " + a + "secret: n/tls, issue: {}}", "needs a source of trust"},
		{a + "servedBy: n/deploy/x, issue: {}}", "issue: needs a secret"},
		{a + "secret: n/tls, key: ca, issue: {}}", "cannot have ca or key"},
		{a + "secret: n/tls, issue: {}}, " + b + "ca: n/secret/tls}", "name n/tls under secret"},
		{a + "secret: n/tls, issue: {}}, " + b + "secret: n/tls, issue: {adopt: true}}", "differ in issue"},
		{a + "secret: n/tls, issue: {}}, " + a + "secret: n/other}", "issue.services must say"},
		{
			a + "secret: n/tls, issue: {services: [x]}}, " + a + "secret: n/other, issue: {services: [x]}}",
			"Service n/x is under issue.services of two Secrets",
		},
	} {
		_, err := Parse("f", []byte("restarts: {deadline: 1h}\ncaBundles: ["+test.entries+"]"))
		if test.fault == "" {
			assert.NoError(t, err, test.entries)
		} else {
			assert.ErrorContains(t, err, test.fault, test.entries)
		}
	}
}
