package sidecar

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks/conf"
)

type problems []conf.Problem

func (p *problems) add(faulty bool, key, message string) {
	if faulty {
		*p = append(*p, conf.Problem{Key: key, Message: message})
	}
}

func (p *problems) addUnlessKey(name, at string) {
	p.add(len(validation.IsConfigMapKey(name)) > 0, at,
		fmt.Sprintf("%q is not a key that a Secret or ConfigMap can have", name))
}

func (p *problems) addUnlessPort(port int32) {
	p.add(len(validation.IsValidPortNum(int(port))) > 0, "port", fmt.Sprintf("%d is not between 1 and 65535", port))
}

func blank(command []string) bool { return command != nil && (len(command) == 0 || command[0] == "") }

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(c bool) bool { return !c }))
}

// Validate implements conf.Validator.
func (s Sidecar) Validate() []conf.Problem {
	var p problems
	p.add(count(s.Workload != conf.WorkloadRef{}, s.Selector != "") != 1, "", "needs exactly one of workload and selector")
	p.add(s.NamespaceSelector != "" && s.Workload != conf.WorkloadRef{}, "namespaceSelector",
		"goes with selector: a workload names its own namespace")
	p.add(len(validation.IsDNS1123Label(s.Container)) > 0, "container",
		fmt.Sprintf("%q is not a container name", s.Container))
	if s.Source == nil {
		p.add(s.FallbackSource != nil, "fallbackSource", "needs a source")
		p.add(len(s.Requires) > 0, "requires", "needs a source")
		usesKey := func(probe Probe) bool { return cmp.Or(probe.key(), probe.IfKey, probe.UnlessKey) != "" }
		p.add(slices.ContainsFunc(s.Expect, usesKey), "expect", "names a key, and so needs a source")
	}
	if first := slices.IndexFunc(s.Repair, Step.disruptive); first >= 0 {
		rest := s.Repair[first+1:]
		fallback := len(rest) == 1 && s.Repair[first].Evict != nil && rest[0].Restart != nil
		p.add(len(rest) > 0 && !fallback, "repair",
			"evict or restart must be the last step, but for a restart after an evict: after it, the pod is gone")
	}
	return p
}

// Validate implements conf.Validator.
func (probe Probe) Validate() []conf.Problem {
	var p problems
	matchers := count(probe.ContainsKey != "", probe.EqualsKey != "", probe.SHA256OfKey != "",
		probe.Matches != nil, probe.Lacks != nil)
	kinds := count(probe.File != "", probe.HTTP != nil, probe.Exec != nil, probe.Log != nil,
		probe.Image != nil, probe.TLS != nil)
	p.add(kinds != 1, "", "needs exactly one of file, http, exec, log, image and tls")
	switch {
	case probe.TLS != nil:
		p.add(probe.ServesKey == "" || matchers > 0, "", "a tls probe needs servesKey, and takes no other matcher")
	case probe.ServesKey != "":
		p.add(true, "servesKey", "is only for a tls probe")
	default:
		p.add(matchers > 1 || matchers == 0 && (probe.Log != nil || probe.File != "" || probe.Image != nil),
			"", "needs exactly one of containsKey, equalsKey, sha256OfKey, matches and lacks")
	}
	p.add(probe.File != "" && !path.IsAbs(probe.File), "file", fmt.Sprintf("%q is not an absolute path", probe.File))
	p.add(blank(probe.Exec), "exec", "needs a command")
	p.add(probe.HTTP != nil && cmp.Or(probe.HTTP.Method, http.MethodGet) != http.MethodGet, "http",
		"a probe must not change anything, so its method is GET")
	p.add(probe.IfKey != "" && probe.IfKey == probe.UnlessKey, "unlessKey",
		"is also the ifKey, so the probe would never run")
	for _, key := range []string{probe.key(), probe.IfKey, probe.UnlessKey} {
		if key != "" {
			p.addUnlessKey(key, "")
		}
	}
	return p
}

// Validate implements conf.Validator.
func (r Requirement) Validate() []conf.Problem {
	var p problems
	p.addUnlessKey(r.Key, "key")
	return p
}

// Validate implements conf.Validator.
func (r Request) Validate() []conf.Problem {
	var p problems
	_, err := url.ParseRequestURI(cmp.Or(r.Path, "/"))
	p.addUnlessPort(r.Port)
	p.add(err != nil || r.Path != "" && !strings.HasPrefix(r.Path, "/"), "path",
		fmt.Sprintf("%q is not a path that starts with /", r.Path))
	p.add(!slices.Contains([]string{"", http.MethodGet, http.MethodPost, http.MethodPut}, r.Method), "method",
		fmt.Sprintf("%q is not one of GET, POST, PUT", r.Method))
	return p
}

// Validate implements conf.Validator.
func (h Handshake) Validate() []conf.Problem {
	var p problems
	p.addUnlessPort(h.Port)
	p.add(h.ServerName != "" && len(validation.IsDNS1123Subdomain(strings.ToLower(h.ServerName))) > 0,
		"serverName", fmt.Sprintf("%q is not a host name", h.ServerName))
	return p
}

// Validate implements conf.Validator.
func (s Step) Validate() []conf.Problem {
	var p problems
	p.add(count(s.Touch != nil, s.HTTP != nil, s.Exec != nil, s.Evict != nil, s.Restart != nil) != 1, "",
		"needs exactly one of touch, http, exec, evict and restart")
	p.add(blank(s.Exec), "exec", "needs a command")
	return p
}
