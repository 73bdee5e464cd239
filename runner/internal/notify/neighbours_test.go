package notify

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

func TestANoisyNamespaceKeepsNoOtherOutOfAMessage(t *testing.T) {
	fault := func(kind checks.Kind, namespace, name string, status checks.Status) checks.Finding {
		finding := checks.Finding{Check: "any", Object: checks.Object{Kind: kind, Namespace: namespace, Name: name}}
		return finding.With(status, "Broken", "it is broken")
	}
	others := []checks.Finding{
		fault(checks.ValidatingWebhooks, "", "policy", checks.Drifted), fault(checks.APIService, "", "api", checks.Drifted),
		fault(checks.Deployment, "quiet", "web", checks.Drifted),
	}
	for seed := range uint64(20) {
		var findings []checks.Finding
		for i := range 1 + rand.New(rand.NewPCG(seed, 0)).IntN(2000) {
			findings = append(findings, fault(checks.Deployment, "a-noisy", fmt.Sprint("app-", i), checks.Failed))
		}

		changes := filter{budget: recordBudget}.compare(record{}, newReport(append(findings, others...)), nil).changes

		var first []string
		for _, c := range changes[:4] {
			first = append(first, c.Object.Name)
		}
		assert.Equal(t, []string{"policy", "api", "app-0", "web"}, first, "seed %d", seed)
	}
}
