package scenario

import (
	"os/exec"
	"sync"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

// BlockTrafficTo rejects all that the control plane sends to a real pod, as a
// firewall would. That includes the kubelet's probes, so the pod must have none.
func (s *Scenario) BlockTrafficTo(pod *corev1.Pod) {
	s.t.Helper()
	s.firewall(pod, "REJECT")
}

// DropTrafficTo is BlockTrafficTo for a firewall that does not answer, until lift is called.
func (s *Scenario) DropTrafficTo(pod *corev1.Pod) (lift func()) {
	s.t.Helper()
	return s.firewall(pod, "DROP")
}

func (s *Scenario) firewall(pod *corev1.Pod, verdict string) (lift func()) {
	iptables := func(action string) {
		output, err := exec.Command("iptables", "--wait", action, "OUTPUT",
			"--destination", pod.Status.PodIP, "--jump", verdict).CombinedOutput()
		require.NoError(s.t, err, "%s", output)
	}
	iptables("--insert")
	lift = sync.OnceFunc(func() { iptables("--delete") })
	// The next pod may get the same address.
	s.t.Cleanup(lift)
	return lift
}
