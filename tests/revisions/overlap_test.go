package revisions

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestTwoFirstRunsAtOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	shop := s.Deploy("shop", onDB()...)
	var stored []corev1.Secret

	slow := s.Overtaken(http.MethodPost, "/secrets", func() {
		baseline(s)
		stored = ledgerShards(t, s)
	}, quick(s), "fix")

	slow.Exits(0).Expect(revision, shop, "ok/Healthy")
	assert.Equal(t, stored, ledgerShards(t, s), "the first record stands")
}

func TestRollByAnotherRunDuringASlowReadIsNoRevert(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"check", "fix --no-wait"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			shop := newShop(s)
			rolledPodsAre(s, hollow.Creating)
			setPassword(s, "second")

			slow := s.Overtaken(http.MethodGet, s.StateNamespace+"/secrets", func() {
				s.Run(quick(s), "fix", "--no-wait").Exits(0).Expect(revision, shop, "pending/RollingOut")
			}, quick(s), strings.Fields(command)...)

			slow.Exits(0).WritesNothing().Expect(revision, shop, "pending/RollingOut")
		})
	}
}

func TestPatchOfADeadRunThatLandsDuringASlowReadIsNoRevert(t *testing.T) {
	t.Parallel()
	for command, verdict := range map[string]string{"check": "ok/Healthy", "fix": "fixed/RolledOut"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			shop := newShop(s)
			version := setPassword(s, "second").ResourceVersion
			const intent = 2
			require.Equal(t, "secrets", killAtWrite(s, intent, faulty.LoseReply).Writes[intent-1].Resource)
			s.ExpireLease()

			slow := s.Overtaken(http.MethodGet, "/replicasets", func() {
				s.Update(shop, func() { shop.Spec.Template.Labels[dbLabel] = version })
				s.WaitRolledOut(shop)
			}, quick(s), strings.Fields(command)...)

			slow.Exits(0).RepairsNothing().Expect(revision, shop, verdict)
		})
	}
}
