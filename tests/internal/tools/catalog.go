package tools

import (
	"crypto"
	"os"
)

// Tool names a program that Find can provide.
type Tool string

// The tools. A copy on PATH is taken whatever its version, unless TESTCLUSTER_KUBERNETES asks for one.
const (
	Etcd              Tool = "etcd"
	APIServer         Tool = "kube-apiserver"
	ControllerManager Tool = "kube-controller-manager"
	Scheduler         Tool = "kube-scheduler"
	Kubelet           Tool = "kubelet"
	Proxy             Tool = "kube-proxy"
	Kubectl           Tool = "kubectl"
	Helm4             Tool = "helm4"
	Helm3             Tool = "helm3"
	Promtool          Tool = "promtool"
	Prometheus        Tool = "prometheus"
	Nginx             Tool = "nginx"
	Task              Tool = "task"
	GoReleaser        Tool = "goreleaser"
	Syft              Tool = "syft"
	Cosign            Tool = "cosign"
	Actionlint        Tool = "actionlint"
	ShellCheck        Tool = "shellcheck"
)

// KubernetesVersion is the version of Kubernetes that Find installs by default.
const KubernetesVersion = "1.34.3"

// chosenKubernetes returns the version that TESTCLUSTER_KUBERNETES names, such as 1.33.4, or else nil.
// No download of it is pinned, so it can come only from conda-forge.
func chosenKubernetes() *distribution {
	version := os.Getenv("TESTCLUSTER_KUBERNETES")
	if version == "" {
		return nil
	}
	return &distribution{name: "kubernetes-" + version, conda: kubernetesPackages(version)}
}

func kubernetesPackages(version string) []string {
	return []string{"kubernetes-server=" + version, "kubernetes-node=" + version, "kubernetes-client=" + version}
}

// A program is one binary of a distribution.
type program struct {
	binary        string
	distribution  *distribution // nil if it can come from PATH only
	advice        string        // how to get such a program
	versionPrefix string        // of "version --short"; empty accepts any copy on PATH
}

// A distribution is a set of programs that are installed together.
type distribution struct {
	name     string
	conda    []string           // conda-forge match specs
	releases map[string]release // by GOOS/GOARCH
	binaries []string           // what to take from a release
}

var catalog = map[Tool]program{
	Etcd:              {binary: "etcd", distribution: etcd},
	APIServer:         {binary: "kube-apiserver", distribution: kubernetes},
	ControllerManager: {binary: "kube-controller-manager", distribution: kubernetes},
	Scheduler:         {binary: "kube-scheduler", distribution: kubernetes},
	Kubelet:           {binary: "kubelet", distribution: kubernetes},
	Proxy:             {binary: "kube-proxy", distribution: kubernetes},
	Kubectl:           {binary: "kubectl", distribution: kubernetes},
	Helm4:             {binary: "helm", distribution: helm4, versionPrefix: "v4."},
	Helm3:             {binary: "helm", distribution: helm3, versionPrefix: "v3."},
	Promtool:          {binary: "promtool", advice: "Debian's prometheus package has it; conda-forge's does not"},
	Prometheus:        {binary: "prometheus", advice: "Debian's prometheus package has it"},
	Nginx:             {binary: "nginx", advice: "Debian's nginx package has it, in /usr/sbin"},
	Task:              {binary: "task", distribution: releasing},
	GoReleaser:        {binary: "goreleaser", distribution: releasing},
	Syft:              {binary: "syft", distribution: releasing},
	Cosign:            {binary: "cosign", distribution: releasing},
	Actionlint:        {binary: "actionlint", distribution: linters},
	ShellCheck:        {binary: "shellcheck", distribution: linters},
}

var (
	// The digests are those of CHANGELOG/CHANGELOG-1.34.md in kubernetes/kubernetes.
	kubernetes = &distribution{
		name:     "kubernetes-" + KubernetesVersion,
		conda:    kubernetesPackages(KubernetesVersion),
		binaries: []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"},
		releases: map[string]release{
			"linux/amd64": {
				url:  "https://dl.k8s.io/v" + KubernetesVersion + "/kubernetes-server-linux-amd64.tar.gz",
				hash: crypto.SHA512,
				digest: "6dacc62cf3def4873c680bd308fa88eb0ee857e4ca4e19723921172f7e6d4f7f" +
					"774ea7742d59fa051807856896affb4fe86e55fc2612e2c3f729e5e10cde3200",
			},
			"linux/arm64": {
				url:  "https://dl.k8s.io/v" + KubernetesVersion + "/kubernetes-server-linux-arm64.tar.gz",
				hash: crypto.SHA512,
				digest: "788e89509219b22e08ec436bc4ba39ccf47237b78253bdb26b1d2287c22d2eda" +
					"bacb8f2102d657fd259e3c7d2d2b671ba33ca60383beabd480873bcc30773d7b",
			},
		},
	}

	// conda-forge lags far behind etcd's releases, so the two differ in version.
	// The digests are those of checksums.yml in kubernetes-sigs/kubespray.
	etcd = &distribution{
		name:     "etcd",
		conda:    []string{"etcd>=3.4.16"},
		binaries: []string{"etcd"},
		releases: map[string]release{
			"linux/amd64": {
				url:    "https://github.com/etcd-io/etcd/releases/download/v3.6.5/etcd-v3.6.5-linux-amd64.tar.gz",
				hash:   crypto.SHA256,
				digest: "66bad39ed920f6fc15fd74adcb8bfd38ba9a6412f8c7852d09eb11670e88cac3",
			},
			"linux/arm64": {
				url:    "https://github.com/etcd-io/etcd/releases/download/v3.6.5/etcd-v3.6.5-linux-arm64.tar.gz",
				hash:   crypto.SHA256,
				digest: "7010161787077b07de29b15b76825ceacbbcedcb77fe2e6832f509be102cab6b",
			},
		},
	}

	helm4 = &distribution{name: "helm-4.2.0", conda: []string{"kubernetes-helm=4.2.0"}}
	helm3 = &distribution{name: "helm-3.19.0", conda: []string{"kubernetes-helm=3.19.0"}}

	// The release workflow and docs/contributing/releasing.md name the same versions. Change the name with them.
	releasing = &distribution{
		name: "releasing-1", conda: []string{"go-task=3.51.1", "goreleaser=2.11.2", "syft=1.44.0", "cosign=3.0.4"},
	}
	linters = &distribution{name: "actionlint-1.7.12", conda: []string{"actionlint=1.7.12", "shellcheck=0.11.0"}}
)
