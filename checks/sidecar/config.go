package sidecar

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
)

// Sidecar is a container that must be in every pod of a workload, with its config.
type Sidecar struct {
	// Workload owns the pods, as NAMESPACE/KIND/NAME.
	Workload checks.WorkloadRef `json:"workload"`
	// Container is the sidecar's name. It may be an ordinary or a native sidecar.
	Container string `json:"container"`
	// Source holds the config: secret/NAME or configmap/NAME, in the workload's namespace.
	Source *checks.SourceRef `json:"source,omitempty"`
	// FallbackSource is used only while source does not exist.
	FallbackSource *checks.SourceRef `json:"fallbackSource,omitempty"`
	// Optional takes an absent workload as skipped, and an absent source as healthy.
	Optional bool `json:"optional,omitempty"`
	// Requires lists keys of the source that the pod cannot start with if they do
	// not parse. While one does not, nothing is repaired.
	Requires []Requirement `json:"requires,omitempty"`
	// Expect lists the probes that must all pass.
	Expect []Probe `json:"expect,omitempty"`
	// Repair lists the steps to try in order, each verified before the next.
	Repair []Step `json:"repair,omitempty"`
}

// Requirement is the format of a key's value, if it has one.
type Requirement struct {
	// Key is the key in the source.
	Key string `json:"key"`
	// Format is duration (as Go parses it) or jsonStringList.
	Format Format `json:"format"`
}

// Probe reads something from the sidecar, and compares it.
type Probe struct {
	// File is an absolute path in the container, which must have cat.
	File string `json:"file,omitempty"`
	// HTTP is requested from inside the pod's network. The method defaults to GET.
	HTTP *Request `json:"http,omitempty"`
	// Exec is a command and its arguments. It must exit 0, and change nothing.
	Exec []string `json:"exec,omitempty"`
	// Log is what the running container has logged since the source last changed.
	Log *Log `json:"log,omitempty"`

	// ContainsKey passes if the output contains this key's value.
	ContainsKey string `json:"containsKey,omitempty"`
	// EqualsKey passes if the output is this key's value.
	EqualsKey string `json:"equalsKey,omitempty"`
	// SHA256OfKey passes if the output contains the hex SHA-256 of this key's value.
	SHA256OfKey string `json:"sha256OfKey,omitempty"`
	// Matches passes if this regular expression matches the output.
	Matches *Pattern `json:"matches,omitempty"`
	// Lacks passes unless this regular expression matches. For a log, it looks at
	// all that the running container has logged.
	Lacks *Pattern `json:"lacks,omitempty"`

	// IfKey runs the probe only while this key has a value.
	IfKey string `json:"ifKey,omitempty"`
	// UnlessKey runs the probe only while this key has no value.
	UnlessKey string `json:"unlessKey,omitempty"`
}

// Log selects lines of a container's log.
type Log struct {
	// Last looks only at the last line that this regular expression matches.
	Last *Pattern `json:"last,omitempty"`
}

// Request is an HTTP request with no body to a port of the pod.
type Request struct {
	// Port may be bound to loopback only.
	Port int32 `json:"port"`
	// Path starts with a slash, and may have a query.
	Path string `json:"path,omitempty"`
	// Method defaults to GET in a probe, and to POST in a repair.
	Method string `json:"method,omitempty"`
}

// Step is one way to repair a sidecar. Steps are tried in order.
type Step struct {
	// Touch sets an annotation on secret/NAME or configmap/NAME. An absent
	// ConfigMap is created empty.
	Touch *checks.SourceRef `json:"touch,omitempty"`
	// HTTP calls the sidecar, which must answer 2xx.
	HTTP *Request `json:"http,omitempty"`
	// Exec runs a command in the sidecar, which must exit 0.
	Exec []string `json:"exec,omitempty"`
	// Evict evicts the pod, within its PodDisruptionBudget.
	Evict *struct{} `json:"evict,omitempty"`
	// Restart rolls the workload.
	Restart *struct{} `json:"restart,omitempty"`
}

// Pattern is a regular expression in Go's syntax, in which ^ and $ match at lines.
type Pattern struct {
	text     string
	compiled *regexp.Regexp
}

// UnmarshalText compiles the pattern.
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	if _, err = regexp.Compile(string(text)); err == nil {
		p.text = string(text)
		p.compiled, err = regexp.Compile("(?m)" + p.text)
	}
	return err
}

// Format is a way to parse a value.
type Format string

// The formats.
const (
	FormatDuration       Format = "duration"
	FormatJSONStringList Format = "jsonStringList"
)

// UnmarshalText accepts the known formats.
func (f *Format) UnmarshalText(text []byte) error {
	if format := Format(text); format != FormatDuration && format != FormatJSONStringList {
		return fmt.Errorf("%q is neither %s nor %s", text, FormatDuration, FormatJSONStringList)
	}
	*f = Format(text)
	return nil
}

type problems []checks.Problem

func (p *problems) add(faulty bool, key, message string) {
	if faulty {
		*p = append(*p, checks.Problem{Key: key, Message: message})
	}
}

func (p *problems) addUnlessKey(name, at string) {
	p.add(len(validation.IsConfigMapKey(name)) > 0, at, fmt.Sprintf("%q is not a key that a Secret or ConfigMap can have", name))
}

func blank(command []string) bool { return command != nil && (len(command) == 0 || command[0] == "") }

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(c bool) bool { return !c }))
}

// Validate implements checks.Validator.
func (s Sidecar) Validate() []checks.Problem {
	var p problems
	p.add(len(validation.IsDNS1123Label(s.Container)) > 0, "container", fmt.Sprintf("%q is not a container name", s.Container))
	if s.Source == nil {
		p.add(s.FallbackSource != nil, "fallbackSource", "needs a source")
		p.add(len(s.Requires) > 0, "requires", "needs a source")
		p.add(slices.ContainsFunc(s.Expect, func(probe Probe) bool { return cmp.Or(probe.key(), probe.IfKey, probe.UnlessKey) != "" }),
			"expect", "names a key, and so needs a source")
	}
	if first := slices.IndexFunc(s.Repair, Step.disruptive); first >= 0 {
		rest := s.Repair[first+1:]
		fallback := len(rest) == 1 && s.Repair[first].Evict != nil && rest[0].Restart != nil
		p.add(len(rest) > 0 && !fallback, "repair", "evict or restart must be the last step, but for a restart after an evict: after it, the pod is gone")
	}
	return p
}

// Validate implements checks.Validator.
func (probe Probe) Validate() []checks.Problem {
	var p problems
	matchers := count(probe.ContainsKey != "", probe.EqualsKey != "", probe.SHA256OfKey != "", probe.Matches != nil, probe.Lacks != nil)
	p.add(count(probe.File != "", probe.HTTP != nil, probe.Exec != nil, probe.Log != nil) != 1, "", "needs exactly one of file, http, exec and log")
	p.add(matchers > 1 || matchers == 0 && (probe.Log != nil || probe.File != ""), "", "needs exactly one of containsKey, equalsKey, sha256OfKey, matches and lacks")
	p.add(probe.File != "" && !path.IsAbs(probe.File), "file", fmt.Sprintf("%q is not an absolute path", probe.File))
	p.add(blank(probe.Exec), "exec", "needs a command")
	p.add(probe.HTTP != nil && cmp.Or(probe.HTTP.Method, http.MethodGet) != http.MethodGet, "http", "a probe must not change anything, so its method is GET")
	p.add(probe.IfKey != "" && probe.IfKey == probe.UnlessKey, "unlessKey", "is also the ifKey, so the probe would never run")
	for _, key := range []string{probe.key(), probe.IfKey, probe.UnlessKey} {
		if key != "" {
			p.addUnlessKey(key, "")
		}
	}
	return p
}

// Validate implements checks.Validator.
func (r Requirement) Validate() []checks.Problem {
	var p problems
	p.addUnlessKey(r.Key, "key")
	return p
}

// Validate implements checks.Validator.
func (r Request) Validate() []checks.Problem {
	var p problems
	_, err := url.ParseRequestURI(cmp.Or(r.Path, "/"))
	p.add(len(validation.IsValidPortNum(int(r.Port))) > 0, "port", fmt.Sprintf("%d is not between 1 and 65535", r.Port))
	p.add(err != nil || r.Path != "" && !strings.HasPrefix(r.Path, "/"), "path", fmt.Sprintf("%q is not a path that starts with /", r.Path))
	p.add(!slices.Contains([]string{"", http.MethodGet, http.MethodPost, http.MethodPut}, r.Method), "method", fmt.Sprintf("%q is not one of GET, POST, PUT", r.Method))
	return p
}

// Validate implements checks.Validator.
func (s Step) Validate() []checks.Problem {
	var p problems
	p.add(count(s.Touch != nil, s.HTTP != nil, s.Exec != nil, s.Evict != nil, s.Restart != nil) != 1, "", "needs exactly one of touch, http, exec, evict and restart")
	p.add(blank(s.Exec), "exec", "needs a command")
	return p
}

func (s Step) disruptive() bool { return s.Evict != nil || s.Restart != nil }

// key returns the key that the probe compares with, if any.
func (probe Probe) key() string { return cmp.Or(probe.ContainsKey, probe.EqualsKey, probe.SHA256OfKey) }

func (r Request) call(pod checks.Object, defaultMethod string) checks.Call {
	return checks.Call{Pod: pod, Port: r.Port, Method: cmp.Or(r.Method, defaultMethod), Path: cmp.Or(r.Path, "/")}
}
