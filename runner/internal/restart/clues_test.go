package restart

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestTheVerdictAtTheDeadlineKnowsOfAnEventThatCameLate(t *testing.T) {
	for _, deadline := range []time.Duration{8 * time.Second, 20 * time.Second, 10 * time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			cluster := &inmemory.Cluster{}
			time.AfterFunc(deadline*3/4, func() {
				cluster.Put(&corev1.Event{
					ObjectMeta:     metav1.ObjectMeta{Name: "late"},
					InvolvedObject: corev1.ObjectReference{UID: "web"}, Reason: "FailedCreate", Message: "exceeded quota",
				})
			})
			rollout := apps.Rollout{Workload: &apps.Workload{UID: "web", Desired: 1, Observed: true}}
			attempt, kept := ledger.Attempt{At: time.Now(), Pods: 1}, &datedClues{}

			for time.Since(attempt.At) < deadline {
				<-time.After(time.Second)
				synctest.Wait()
				kept.update(t.Context(), cluster, gate.Policy{Deadline: deadline}, rollout, attempt)
			}

			assert.Equal(t, "exceeded quota", kept.Warnings["web"].Message, deadline)
		})
	}
}
