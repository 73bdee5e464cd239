package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/images"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	bridgeName = "cni0"
	// containerdSocket is the cluster's own: /run is private to it.
	containerdSocket = "/run/containerd/containerd.sock"
)

const cniConfig = `{"cniVersion": "0.4.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": %q, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": %q, "gateway": %[3]q, "routes": [{"dst": "0.0.0.0/0", "gw": %[3]q}]}}]}
`

// Root may lack CAP_SYS_RESOURCE, so no component lowers an OOM score.
const containerdConfig = `version = 2
root = "%[1]s/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "%[1]s/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %[2]q
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %[3]q
    conf_dir = "%[1]s/cni"
`

const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://%[1]s
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /%[2]s
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: %[3]s/volume-plugins
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
maxPods: 250
kubeAPIQPS: 500
kubeAPIBurst: 1000
syncFrequency: 2s # how soon a mounted Secret or ConfigMap is refreshed
`

func (c *Cluster) startNode(ctx context.Context) error {
	p := c.plan
	if err := c.writeFiles(map[string][]byte{
		"cni/pods.conflist": fmt.Appendf(nil, cniConfig, bridgeName, podRange, nodeIP),
		"containerd.toml":   fmt.Appendf(nil, containerdConfig, p.Dir, images.Pause, p.Host.CNIDir),
		"kubelet.yaml":      fmt.Appendf(nil, kubeletConfig, containerdSocket, filepath.Base(p.Dir), p.Dir),
	}); err != nil {
		return err
	}
	if err := c.startContainerd(ctx); err != nil {
		return err
	}
	if err := c.launchClient(tools.Kubelet,
		"--config=kubelet.yaml",
		"--root-dir="+p.path("kubelet"),
		"--cert-dir="+p.path("kubelet-pki"),
		"--hostname-override="+NodeName,
		"--node-ip="+nodeIP.String(),
	); err != nil {
		return err
	}
	if err := c.await(ctx, "the node", c.nodeReady); err != nil {
		return err
	}
	// kube-proxy comes last because it backs off for seconds if its node is absent.
	if err := c.launchClient(tools.Proxy,
		"--hostname-override="+NodeName,
		"--cluster-cidr="+podRange.String(),
		"--masquerade-all",
		"--conntrack-max-per-core=0", // a machine-wide setting
		"--oom-score-adj=0",
	); err != nil {
		return err
	}
	return c.await(ctx, "kube-proxy", serviceNetworkReady)
}

func (c *Cluster) startContainerd(ctx context.Context) error {
	if _, err := c.launch("containerd", "--config=containerd.toml"); err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := images.Write(ctx, &archive, c.Program("fixture"), c.plan.Host.Busybox); err != nil {
		return err
	}
	err := c.await(ctx, "containerd", func(ctx context.Context) error { return dial(ctx, "unix", containerdSocket) })
	if err != nil {
		return err
	}
	return c.ImportImage(ctx, &archive)
}

// ImportImage loads an OCI or Docker image archive into the node. Give images
// a tag other than latest, or the kubelet will try to pull them.
func (c *Cluster) ImportImage(ctx context.Context, archive io.Reader) error {
	if c.Level < Node {
		return fmt.Errorf("import image: %s", c.NoNode)
	}
	cmd := exec.CommandContext(ctx, "ctr", "--address", containerdSocket, "--namespace", "k8s.io", "images", "import", "-")
	cmd.Stdin = archive
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("import image: %w\n%s", err, output)
	}
	return nil
}

func (c *Cluster) nodeReady(ctx context.Context) error {
	node, err := c.Kube.CoreV1().Nodes().Get(ctx, NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		if condition.Status == corev1.ConditionTrue {
			return nil
		}
		return errors.New(condition.Message)
	}
	return errors.New("it reports no Ready condition")
}

// serviceNetworkReady dials the API server as a pod does.
func serviceNetworkReady(ctx context.Context) error {
	return dial(ctx, "tcp", netip.AddrPortFrom(serviceRange.Addr().Next(), 443).String())
}

func dial(ctx context.Context, network, address string) error {
	dialer := net.Dialer{Timeout: 200 * time.Millisecond}
	connection, err := dialer.DialContext(ctx, network, address)
	if err != nil {
		return err
	}
	return connection.Close()
}
