package notify

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// maxDestinations keeps each one's share of the record useful.
const maxDestinations = 8

// Destination is a chat or an endpoint that is told of changes.
type Destination struct {
	// Format is the kind of service behind the URL.
	Format Format `json:"format"`
	// URLEnv names the environment variable that holds the URL, which is a secret.
	URLEnv string `json:"urlEnv"`
	// Statuses are those that a finding must enter or leave to cause a message. The default is failed and drifted,
	// and the warning about a broken webhook that fails closed.
	Statuses []Status `json:"statuses,omitempty"`
}

// variableName also has to suit the key of an annotation.
var variableName = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_]{0,61}[A-Za-z0-9])?$`)

// Validate implements conf.Validator.
func (d Destination) Validate() (problems []conf.Problem) {
	if !variableName.MatchString(d.URLEnv) {
		// The value is not repeated, since the likely mistake is to put the URL itself here.
		problems = append(problems, conf.Problem{
			Key: "urlEnv",
			Message: "expected the name of an environment variable such as SLACK_URL: " +
				"at most 63 letters, digits and inner underscores",
		})
	}
	if d.Statuses != nil && len(d.Statuses) == 0 {
		problems = append(problems, conf.Problem{
			Key:     "statuses",
			Message: "it is empty, so nothing would be told: leave it out for failed and drifted",
		})
	}
	return problems
}

// ValidateAll returns the faults of a list of destinations that are each sound.
func ValidateAll(destinations []Destination) (faults []string) {
	if len(destinations) > maxDestinations {
		return []string{fmt.Sprintf("it has %d entries, and the limit is %d", len(destinations), maxDestinations)}
	}
	for i, d := range destinations {
		first := slices.IndexFunc(destinations, func(other Destination) bool { return other.URLEnv == d.URLEnv })
		if first < i && variableName.MatchString(d.URLEnv) {
			const fault = "entries %d and %d have the urlEnv %s: list all of its statuses in one"
			faults = append(faults, fmt.Sprintf(fault, first, i, d.URLEnv))
		}
	}
	return faults
}

func (d Destination) wants(status checks.Status) bool {
	if d.Statuses == nil {
		return status == checks.Failed || status == checks.Drifted
	}
	return slices.Contains(d.Statuses, Status(status))
}

// Format is the shape of a message.
type Format string

// The formats.
const (
	Slack      Format = "slack"
	Teams      Format = "teams"
	GoogleChat Format = "googleChat"
	JSON       Format = "json"
)

// UnmarshalText checks the name.
func (f *Format) UnmarshalText(text []byte) error {
	return choose(f, Format(text), Slack, Teams, GoogleChat, JSON)
}

// Status is a status of findings that is worth a message.
type Status checks.Status

// The statuses. Nearly every finding is ok or skipped, so those two are left out.
const (
	Failed  Status = "failed"
	Drifted Status = "drifted"
	Unknown Status = "unknown"
	Pending Status = "pending"
	Warning Status = "warning"
	Fixed   Status = "fixed"
)

// UnmarshalText checks the name.
func (s *Status) UnmarshalText(text []byte) error {
	return choose(s, Status(text), Failed, Drifted, Unknown, Pending, Warning, Fixed)
}

func choose[T ~string](into *T, given T, known ...T) error {
	names := make([]string, len(known))
	for i, name := range known {
		names[i] = string(name)
		if strings.EqualFold(string(name), string(given)) {
			*into = name
			return nil
		}
	}
	return fmt.Errorf("%.20q is not one of %s", given, strings.Join(names, ", "))
}

// Endpoint is a Destination with its URL.
type Endpoint struct {
	Destination
	url *url.URL
}

// Resolve looks up the URLs, and returns the names of the variables that are empty.
// Those are no error: the same config is run from laptops, and a Secret that has gone
// must not stop the repairs.
func Resolve(destinations []Destination, getenv func(string) string) (endpoints []Endpoint, unset []string, err error) {
	for _, d := range destinations {
		// A Secret that was made from a file usually ends in a line break.
		text := strings.TrimSpace(getenv(d.URLEnv))
		parsed, parseErr := url.Parse(text)
		switch {
		case text == "":
			unset = append(unset, d.URLEnv)
		case parseErr != nil || parsed.Hostname() == "" || parsed.Scheme != "https" && parsed.Scheme != "http":
			// The parser's error would quote the URL.
			const fault = "notify: %s does not hold a URL that starts with https:// or http://"
			err = errors.Join(err, fmt.Errorf(fault, d.URLEnv))
		default:
			endpoints = append(endpoints, Endpoint{Destination: d, url: parsed})
		}
	}
	return endpoints, unset, err
}
