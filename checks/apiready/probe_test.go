package apiready

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/holder"
)

func TestAFailedCallIsNeverADenial(t *testing.T) {
	const denial = `admission webhook "ours.example.com" denied the request: `
	const failure = `Internal error occurred: failed calling webhook "ours.example.com": failed to call webhook: `
	for name, test := range map[string]struct {
		expect   Expectation
		failOpen bool
		code     int
		message  string
		want     checks.Reason
		proves   bool
	}{
		"denied":                    {Denied, true, 403, denial + "no", checks.ReasonHealthy, true},
		"denied, with any code":     {Denied, true, 500, denial + failure, checks.ReasonHealthy, true},
		"a failure that quotes one": {Denied, false, 500, failure + denial, ReasonCallFailed, false},
		"denied by another": {
			Denied, false, 403, `admission webhook "theirs.example.com" denied the request`, ReasonProbeInvalid, false,
		},
		"denied by a quota": {
			Denied, false, 403, `configmaps "probe" is forbidden: exceeded quota`, ReasonProbeInvalid, false,
		},
		"an invalid object":            {Denied, false, 422, `ConfigMap "Probe" is invalid`, ReasonProbeInvalid, false},
		"the API server is in trouble": {Denied, false, 500, "etcdserver: leader changed", checks.ReasonUnreachable, false},
		"let through":                  {Denied, true, 201, "", ReasonProbeUnexpected, false},
		"allowed":                      {Allowed, false, 201, "", checks.ReasonHealthy, true},
		"allowed, perhaps by default":  {Allowed, true, 201, "", checks.ReasonNotSeenLive, false},
		"not allowed":                  {Allowed, false, 400, denial, ReasonProbeUnexpected, false},
	} {
		webhook := &admissionv1.ValidatingWebhook{Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{"*"}},
		}}}
		if test.failOpen {
			webhook.FailurePolicy = new(admissionv1.Ignore)
		}
		body, err := json.Marshal(metav1.Status{Message: test.message})
		require.NoError(t, err)

		webhook.Name = "ours.example.com"
		entries := holder.New(&admissionv1.ValidatingWebhookConfiguration{
			Webhooks: []admissionv1.ValidatingWebhook{*webhook},
		}).Entries
		finding, called := Probe{Expect: test.expect}.judge(checks.Finding{}, entries,
			checks.Reply{Code: test.code, Body: body})

		assert.Equal(t, test.want, finding.Reason, name)
		assert.Equal(t, test.proves, len(called) > 0, name)
	}
}

func TestMutationsAreToldFromDefaults(t *testing.T) {
	const sent = `{"kind": "Pod", "metadata": {"name": "p"},
		"spec": {"containers": [{"name": "app", "image": "a", "resources": {"limits": {"cpu": 0.5}}}]}}`
	answer := func(labels, image, more string) []byte {
		return []byte(`{"kind": "Pod", "status": {"phase": "Pending"},
			"metadata": {"name": "p", "uid": "1", "labels": {` + labels + `}, "managedFields": [
				{"manager": "driftmend", "fieldsV1": {"f:spec": {"f:dnsPolicy": {}, "f:containers": {
					"k:{\"name\":\"app\"}": {".": {}, "f:name": {}, "f:image": {}, "f:imagePullPolicy": {}}}}}}]},
			"spec": {"dnsPolicy": "ClusterFirst", "priority": 0, "volumes": [{"name": "kube-api-access-x1"}],
				"containers": [{"name": "app", "image": "` + image + `", "imagePullPolicy": "Always",
					"resources": {"limits": {"cpu": "500m"}}}` + more + `]}}`)
	}
	for name, test := range map[string]struct {
		answer []byte
		within string
		want   []string
	}{
		"defaults and built-in admission": {answer("", "a", ""), "", nil},
		"a sidecar":                       {answer("", "a", `, {"name": "proxy"}`), "", []string{"spec.containers.proxy"}},
		"another image":                   {answer("", "mirror/a", ""), "", []string{"spec.containers.app.image"}},
		"a label":                         {answer(`"team": "x"`, "a", ""), "", []string{"metadata.labels.team"}},
		"a label, but no sidecar":         {answer(`"team": "x"`, "a", ""), "spec.containers", nil},
		"a built-in field, when asked":    {answer("", "a", ""), "spec.priority", []string{"spec.priority"}},
	} {
		changed, err := mutations([]byte(sent), test.answer, test.within)
		require.NoError(t, err, name)
		assert.ElementsMatch(t, test.want, changed, name)
	}
}
