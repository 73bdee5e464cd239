package apiprobe

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks"
)

func TestExplain(t *testing.T) {
	for name, test := range map[string]struct {
		code            int
		body, condition string
		reason          checks.Reason
		says            string
	}{
		"its resource list": {200, `{"groupVersion": "metrics.k8s.io/v1"}`, "", "", "returned its resource list"},
		"another group's":   {200, `{"groupVersion": "other/v1"}`, "", ReasonWrongAnswer, "something else answers"},
		"a web page":        {200, "<html>", "", ReasonWrongAnswer, "something else answers"},
		"a garbage bundle":  {500, "unable to load root certificates", "", ReasonUntrusted, "does not verify"},
		"a wrong bundle": {
			503, `{"kind": "Status", "message": "x509: unknown authority"}`, "", ReasonUntrusted, "503: x509: unknown authority",
		},
		"refused by its pods": {401, "Unauthorized", "", ReasonWrongAnswer, "was refused"},
		"no Service": {
			503, "service unavailable", "ServiceNotFound", ReasonUnavailable, "its Service does not exist",
		},
		"no pod": {503, "service unavailable", "MissingEndpoints", ReasonUnavailable, "no ready endpoint"},
		"a firewall": {
			503, "dial tcp:\n i/o timeout", "FailedDiscoveryCheck", ReasonUnavailable, "dial tcp: i/o timeout",
		},
		"1.36, wrong bundle": {
			503, "service unavailable",
			`FailedDiscoveryCheck: failing or missing response from https://10.0.0.1:443/apis/metrics.k8s.io/v1: ` +
				`Get "https://10.0.0.1:443/apis/metrics.k8s.io/v1": tls: failed to verify certificate: x509: ` +
				`certificate signed by unknown authority`,
			ReasonUntrusted, "does not verify",
		},
		"1.36, wrong name": {
			503, "service unavailable",
			"FailedDiscoveryCheck: tls: failed to verify certificate: x509: certificate is valid for localhost, " +
				"not metrics.kube-system.svc",
			ReasonUntrusted, "does not name the Service",
		},
		"no such port": {
			503, "service unavailable", `ServicePortError: service/metrics in "kube-system" is not listening on port 443`,
			ReasonUnavailable, "no such port",
		},
		"its check is refused": {
			503, "service unavailable", "FailedDiscoveryCheck: bad status from https://10.0.0.1:443/apis/metrics.k8s.io/v1: 401",
			ReasonWrongAnswer, "was refused",
		},
		"plain HTTP": {
			503, "service unavailable", "FailedDiscoveryCheck: http: server gave HTTP response to HTTPS client",
			ReasonUnavailable, "not with TLS",
		},
		"a list that is cut off": {
			200, `{"groupVersion": "metrics.k8s.io/v1", "resources": [{"na`, "", "", "returned its resource list",
		},
		"its resources come first": {200, `{"resources": [{"na`, "", "", "returned its resource list"},
		"a flood":                  {503, strings.Repeat("é", 1000), "", ReasonUnavailable, "é..."},
	} {
		t.Run(name, func(t *testing.T) {
			api := &apiregistrationv1.APIService{Spec: apiregistrationv1.APIServiceSpec{Group: "metrics.k8s.io", Version: "v1"}}
			if reason, message, _ := strings.Cut(test.condition, ": "); reason != "" {
				api.Status.Conditions = []apiregistrationv1.APIServiceCondition{
					{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionFalse, Reason: reason, Message: message},
				}
			}
			outcome := Explain(api, "/apis/metrics.k8s.io/v1", checks.Reply{Code: test.code, Body: []byte(test.body)})
			assert.Equal(t, test.reason, outcome.Reason)
			assert.Contains(t, outcome.Cause+" "+outcome.Evidence, test.says)
		})
	}
}
