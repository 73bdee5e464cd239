package sidecar

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// Sidecar is a container that must be in every pod of a workload, or in every pod
// that a selector matches, with its config.
type Sidecar struct {
	// Workload owns the pods, as NAMESPACE/KIND/NAME.
	Workload conf.WorkloadRef `json:"workload,omitempty"`
	// Selector selects pods by label, in place of workload, in all the namespaces that are searched.
	Selector Selector `json:"selector,omitempty"`
	// NamespaceSelector narrows selector to the namespaces with these labels.
	NamespaceSelector Selector `json:"namespaceSelector,omitempty"`
	// Container is the sidecar's name. It may be an ordinary or a native sidecar.
	Container string `json:"container"`
	// Source holds the config: secret/NAME or configmap/NAME, in the pod's namespace.
	Source *conf.SourceRef `json:"source,omitempty"`
	// FallbackSource is used only while source does not exist.
	FallbackSource *conf.SourceRef `json:"fallbackSource,omitempty"`
	// Optional takes an absent workload, or a selector that matches no pod, as skipped, and an absent source as healthy.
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
	// Image is the container's image, as the pod's spec names it.
	Image *struct{} `json:"image,omitempty"`
	// TLS is the certificate that a port of the pod serves. Its matcher is servesKey.
	TLS *Handshake `json:"tls,omitempty"`

	// ContainsKey passes if the output contains this key's value.
	ContainsKey string `json:"containsKey,omitempty"`
	// EqualsKey passes if the output is this key's value.
	EqualsKey string `json:"equalsKey,omitempty"`
	// SHA256OfKey passes if the output contains the hex SHA-256 of this key's value.
	SHA256OfKey string `json:"sha256OfKey,omitempty"`
	// ServesKey passes if a tls probe is served the first certificate in this key's value.
	ServesKey string `json:"servesKey,omitempty"`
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

// Handshake is a TLS handshake with a port of the pod.
type Handshake struct {
	// Port must begin with TLS, and not upgrade to it as STARTTLS does.
	Port int32 `json:"port"`
	// ServerName is sent as SNI, for a server that has several certificates.
	ServerName string `json:"serverName,omitempty"`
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
	Touch *conf.SourceRef `json:"touch,omitempty"`
	// HTTP calls the sidecar, which must answer 2xx.
	HTTP *Request `json:"http,omitempty"`
	// Exec runs a command in the sidecar, which must exit 0.
	Exec []string `json:"exec,omitempty"`
	// Evict evicts the pod, within its PodDisruptionBudget.
	Evict *Replacement `json:"evict,omitempty"`
	// Restart rolls the workload.
	Restart *Replacement `json:"restart,omitempty"`
}

// Replacement holds the options of a step that replaces pods.
type Replacement struct {
	// AfterRefusal takes the step even if an earlier one was refused, by a 5xx or a nonzero exit.
	// A new pod then gets the refused config.
	AfterRefusal bool `json:"afterRefusal,omitempty"`
}

// Selector is a label selector, written as for kubectl's --selector.
type Selector string

// UnmarshalText refuses a blank selector, so that a value which a template left
// empty cannot select a whole cluster.
func (s *Selector) UnmarshalText(text []byte) error {
	parsed, err := labels.Parse(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a label selector: %w", text, err)
	}
	if parsed.Empty() {
		return errors.New("the selector is blank: name a label, as in mesh=on or mesh!=off")
	}
	*s = Selector(text)
	return nil
}

// matches is false for a selector that does not parse. The API server rejects the
// list that is made with it, and that is reported.
func (s Selector) matches(set labels.Set) bool {
	parsed, err := labels.Parse(string(s))
	return err == nil && parsed.Matches(set)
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

func (s Step) disruptive() bool { return s.Evict != nil || s.Restart != nil }

// key returns the key that the probe compares with, if any.
func (probe Probe) key() string {
	return cmp.Or(probe.ContainsKey, probe.EqualsKey, probe.SHA256OfKey, probe.ServesKey)
}

func (r Request) call(pod checks.Object, defaultMethod string) checks.Call {
	return checks.Call{Pod: pod, Port: r.Port, Method: cmp.Or(r.Method, defaultMethod), Path: cmp.Or(r.Path, "/")}
}
