package sidecar

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

func TestValidation(t *testing.T) {
	ref, set, image := &conf.SourceRef{}, &Replacement{}, &struct{}{}
	web := conf.WorkloadRef{Kind: checks.Deployment, Namespace: "shop", Name: "web"}
	for name, c := range map[string]struct {
		section conf.Validator
		// want is empty for a valid section.
		want string
	}{
		"presence alone": {Sidecar{Workload: web, Container: "proxy", Repair: []Step{{Touch: ref}, {Evict: set}}}, ""},
		"a fleet":        {Sidecar{Selector: "mesh", NamespaceSelector: "team", Container: "proxy"}, ""},
		"no pods named":  {Sidecar{Container: "proxy"}, "exactly one of workload and selector"},
		"pods named twice": {
			Sidecar{Workload: web, Selector: "mesh", Container: "proxy"}, "exactly one of workload and selector",
		},
		"namespaces alone": {Sidecar{NamespaceSelector: "team", Container: "proxy"}, "exactly one of workload and selector"},
		"namespaces of a workload": {
			Sidecar{Workload: web, NamespaceSelector: "team", Container: "proxy"}, "goes with selector",
		},
		"an image, compared with nothing": {Probe{Image: image}, "exactly one of containsKey"},
		"a certificate":                   {Probe{TLS: &Handshake{}, ServesKey: "tls.crt"}, ""},
		"a certificate, compared as text": {Probe{TLS: &Handshake{}, EqualsKey: "tls.crt"}, "needs servesKey"},
		"a file that serves":              {Probe{File: "/f", ServesKey: "tls.crt"}, "only for a tls probe"},
		"a URL as the server name":        {Handshake{Port: 443, ServerName: "https://shop"}, "not a host name"},
		"no port for a handshake":         {Handshake{}, "between 1 and 65535"},
		"no container":                    {Sidecar{Workload: web}, "not a container name"},
		"a key with no source": {
			Sidecar{Workload: web, Container: "proxy", Expect: []Probe{{IfKey: "k"}}}, "needs a source",
		},
		"a fallback with no source":     {Sidecar{Workload: web, Container: "proxy", FallbackSource: ref}, "needs a source"},
		"a file, compared with nothing": {Probe{File: "/ca.crt"}, "exactly one of containsKey"},
		"a step after the eviction": {
			Sidecar{Workload: web, Container: "proxy", Repair: []Step{{Evict: set}, {Touch: ref}}}, "must be the last step",
		},
		"a command that need only work": {Probe{Exec: []string{"x"}}, ""},
		"a rollout if no eviction": {
			Sidecar{Workload: web, Container: "proxy", Repair: []Step{{Evict: set}, {Restart: set}}}, "",
		},
		"two probes in one":          {Probe{File: "/f", Exec: []string{"x"}, EqualsKey: "k"}, "exactly one of file"},
		"two matchers":               {Probe{File: "/f", EqualsKey: "k", ContainsKey: "k"}, "exactly one of containsKey"},
		"a log with no matcher":      {Probe{Log: &Log{}}, "exactly one of containsKey"},
		"a file that is a flag":      {Probe{File: "--help", EqualsKey: "k"}, "not an absolute path"},
		"a probe that posts":         {Probe{HTTP: &Request{Method: "POST"}}, "must not change anything"},
		"a probe that can never run": {Probe{File: "/f", EqualsKey: "k", IfKey: "k", UnlessKey: "k"}, "would never run"},
		"a path with a query":        {Request{Port: 80, Path: "/a?b=c"}, ""},
		"a whole URL as the path":    {Request{Port: 80, Path: "http://example.com/"}, "starts with /"},
		"a line break in the path":   {Request{Port: 80, Path: "/a\r\nb"}, "starts with /"},
		"no port":                    {Request{}, "between 1 and 65535"},
		"two steps in one":           {Step{Evict: set, Restart: set}, "exactly one of touch"},
		"an empty command":           {Step{Exec: []string{}}, "needs a command"},
		"a blank command":            {Step{Exec: []string{"", "x"}}, "needs a command"},
		"a requirement with no key":  {Requirement{Format: FormatDuration}, "is not a key"},
		"a key that cannot exist":    {Probe{File: "/f", EqualsKey: "k", IfKey: "ca certs"}, "is not a key"},
	} {
		problems := c.section.Validate()
		if c.want == "" {
			assert.Empty(t, problems, name)
		} else if assert.Len(t, problems, 1, name) {
			assert.Contains(t, problems[0].Message, c.want, name)
		}
	}
}

func TestSelectorMustNameALabel(t *testing.T) {
	var s Selector
	assert.ErrorContains(t, s.UnmarshalText([]byte(" ")), "is blank")
	assert.ErrorContains(t, s.UnmarshalText([]byte("mesh in on")), "is not a label selector")
	assert.NoError(t, s.UnmarshalText([]byte("mesh,tier!=db")))
	assert.True(t, s.matches(map[string]string{"mesh": "on"}))
	assert.False(t, s.matches(map[string]string{"mesh": "on", "tier": "db"}))
}
