package cluster

import (
	"net/netip"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/tests/internal/audit"
)

// User is an identity that the API server accepts. It needs no registration,
// and may do only what RBAC grants to its name or its groups.
type User struct {
	Name   string
	Groups []string
}

// Admin is the user of the cluster's own clients.
var Admin = Superuser("admin")

// Superuser returns a user who may do anything.
func Superuser(name string) User {
	return User{Name: name, Groups: []string{"system:masters"}}
}

// ServiceAccount returns the user that a pod with that ServiceAccount is.
func ServiceAccount(namespace, name string) User {
	return User{
		Name:   "system:serviceaccount:" + namespace + ":" + name,
		Groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace},
	}
}

// component returns a superuser whose requests stay out of the audit log.
func component(name string) User {
	user := Superuser(name)
	user.Groups = append(user.Groups, audit.ExemptGroup)
	return user
}

// ConfigFor returns a client configuration, with no rate limit, for user.
func (c *Cluster) ConfigFor(user User) *rest.Config {
	cert := c.ca.IssueClient(user.Name, user.Groups...)
	return &rest.Config{
		Host:            "https://" + netip.AddrPortFrom(nodeIP, c.apiServerPort()).String(),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.PEM(), CertData: cert.PEM(), KeyData: cert.KeyPEM()},
		QPS:             -1,
		// The default is the binary's name, which also names the field manager.
		UserAgent: "testcluster",
	}
}

// KubeconfigFor writes a kubeconfig for user and returns its path.
func (c *Cluster) KubeconfigFor(user User) (string, error) {
	dir, err := c.TempDir()
	if err != nil {
		return "", err
	}
	const name = "test"
	config, path := c.ConfigFor(user), filepath.Join(dir, "kubeconfig")
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: config.Host, CertificateAuthorityData: config.CAData},
		},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{
			name: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData},
		},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
