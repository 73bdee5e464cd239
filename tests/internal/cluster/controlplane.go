package cluster

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const auditLogFile = "log/audit.jsonl"

// port offsets a component's usual port by the cluster's index. The clusters share a private network
// namespace, so no other program can have taken it.
func (c *Cluster) port(usual uint16) uint16 { return usual + 10*uint16(c.plan.Index) }

func (c *Cluster) apiServerPort() uint16 { return c.port(6443) }

func (c *Cluster) etcdURL() string { return fmt.Sprint("http://127.0.0.1:", c.port(2379)) }

func (c *Cluster) startAPI(ctx context.Context) error {
	serving := c.ca.Issue([]string{nodeIP.String(), serviceRange.Addr().Next().String(), "kubernetes.default.svc"})
	proxyCA := pki.NewCA("front proxy")
	proxy := proxyCA.IssueClient("front-proxy")
	if err := c.writeFiles(map[string][]byte{
		"ca.crt":       c.ca.PEM(),
		"serving.crt":  serving.PEM(),
		"serving.key":  serving.KeyPEM(),
		"proxy-ca.crt": proxyCA.PEM(),
		"proxy.crt":    proxy.PEM(),
		"proxy.key":    proxy.KeyPEM(),
		"tokens.key":   pki.NewCA("tokens").KeyPEM(),
		"audit.yaml":   []byte(audit.Policy),
		auditLogFile:   nil,
	}); err != nil {
		return err
	}
	if !c.plan.NoAudit {
		c.Audit = audit.NewLog(c.plan.path(auditLogFile))
	}
	if _, err := c.launch(c.Tools[tools.Etcd],
		"--data-dir=etcd",
		"--listen-client-urls="+c.etcdURL(),
		"--advertise-client-urls="+c.etcdURL(),
		fmt.Sprint("--listen-peer-urls=http://127.0.0.1:", c.port(2380)),
		"--unsafe-no-fsync",
		"--quota-backend-bytes=8000000000",
	); err != nil {
		return err
	}
	return c.startAPIServer(ctx)
}

// RestartAPIServer kills the API server and returns when a new one is ready.
// That drops its connections to webhooks and aggregated APIs, and everyone's to it.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.apiServer.kill(); err != nil {
		return err
	}
	if c.Audit != nil {
		if err := c.Audit.ServerStopped(); err != nil {
			return err
		}
	}
	return c.startAPIServer(ctx)
}

func (c *Cluster) startAPIServer(ctx context.Context) (err error) {
	args := []string{
		"--etcd-servers=" + c.etcdURL(),
		"--bind-address=" + nodeIP.String(),
		"--advertise-address=" + nodeIP.String(),
		fmt.Sprint("--secure-port=", c.apiServerPort()),
		"--tls-cert-file=serving.crt",
		"--tls-private-key-file=serving.key",
		"--client-ca-file=ca.crt",
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--service-cluster-ip-range=" + serviceRange.String(),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=tokens.key",
		"--service-account-signing-key-file=tokens.key",
		"--kubelet-preferred-address-types=InternalIP",
		// Only the node lifecycle controller would lift this plugin's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		// Dial endpoints rather than Service addresses, which need kube-proxy.
		"--enable-aggregator-routing",
		"--requestheader-client-ca-file=proxy-ca.crt",
		"--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
		"--proxy-client-cert-file=proxy.crt",
		"--proxy-client-key-file=proxy.key",
	}
	if c.plan.AdmissionPolicies {
		args = append(args,
			"--feature-gates=MutatingAdmissionPolicy=true", "--runtime-config=admissionregistration.k8s.io/v1beta1=true")
	}
	if c.Audit != nil {
		args = append(args,
			"--audit-policy-file=audit.yaml",
			"--audit-log-path="+auditLogFile,
			"--audit-log-mode=blocking",
			"--audit-log-maxsize=1000000", // megabytes: never rotate
		)
	}
	if c.apiServer, err = c.launch(c.Tools[tools.APIServer], args...); err != nil {
		return err
	}
	return c.await(ctx, "the API server", func(ctx context.Context) error {
		return c.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (c *Cluster) startControllers(ctx context.Context) error {
	if err := c.launchClient(tools.ControllerManager,
		"--leader-elect=false",
		"--secure-port=0",
		// No node ever fails here, yet the hollow node sends no heartbeat, and
		// on a busy machine the real one may send it late.
		"--controllers=*,-node-lifecycle-controller",
		"--service-account-private-key-file=tokens.key",
		"--root-ca-file=ca.crt",
		"--flex-volume-plugin-dir="+c.plan.path("volume-plugins"),
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	); err != nil {
		return err
	}
	err := c.launchClient(tools.Scheduler,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(c.ConfigFor(component("hollow-kubelet")))
	if err != nil {
		return err
	}
	c.Hollow, err = hollow.Start(ctx, client, hollowRange)
	return err
}

func (c *Cluster) awaitControllers(ctx context.Context) error {
	return c.await(ctx, "the controllers", func(ctx context.Context) error {
		_, err := c.Kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}
