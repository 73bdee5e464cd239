package metrics

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/driftmend/driftmend/runner/internal/outbound"
)

const pushPatience = 5 * time.Second

// Pushgateway is a group of metrics on a Prometheus Pushgateway.
type Pushgateway struct{ group *url.URL }

// ParsePushgateway takes the gateway's address, for the group job="driftmend",
// or the whole address of a group.
func ParsePushgateway(address string) (*Pushgateway, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		// The address is not repeated, since it may hold a password.
		return nil, errors.New("expected a URL such as http://pushgateway.monitoring:9091")
	}
	if !strings.Contains(parsed.Path, "/metrics/job") {
		parsed.Path = strings.TrimSuffix(strings.TrimSuffix(parsed.Path, "/"), "/metrics") + "/metrics/job/driftmend"
	}
	return &Pushgateway{group: parsed}, nil
}

// Push uses POST, which replaces only the gauges that it names. So a failed run
// leaves the last success standing.
//
// The push package of client_golang would put the URL's password in its errors, and read a refusal of any length.
func (p *Pushgateway) Push(ctx context.Context, gauges Gauges) error {
	ctx, cancel := context.WithTimeout(ctx, pushPatience)
	defer cancel()
	var body bytes.Buffer
	if err := gauges.Write(&body); err != nil {
		return err
	}
	answer, err := outbound.Post(ctx, p.group, string(expfmt.NewFormat(expfmt.TypeTextPlain)), body.Bytes())
	if err == nil && !answer.Accepted() {
		return fmt.Errorf("%s answered %d: %q", p.group.Redacted(), answer.Code, answer.Body)
	}
	return err
}
