//go:build argorollouts

package workloads

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/driftmend/driftmend/tests/internal/cluster"
)

var (
	argoProgram = flag.String("rollouts-controller", "rollouts-controller",
		"Argo's controller `program`, on PATH or as an absolute path")
	argoManifests = flag.String("rollouts-crds", "",
		"the absolute path of manifests/crds, the `directory` in Argo's source")
)

func argoCRDs() (documents []string, err error) {
	files, err := filepath.Glob(filepath.Join(*argoManifests, "*-crd.yaml"))
	if len(files) == 0 {
		return nil, errors.Join(err, errors.New("-rollouts-crds names no directory of CRDs"))
	}
	for _, file := range files {
		text, readErr := os.ReadFile(file)
		documents, err = append(documents, string(text)), errors.Join(err, readErr)
	}
	return documents, err
}

// startArgo starts a controller that lasts as long as the cluster, whose end is that of every process in it.
func startArgo(c *cluster.Cluster) error {
	cmd := exec.Command(*argoProgram, "--kubeconfig", c.Kubeconfig, "--leader-elect=false", "--loglevel=error")
	cmd.Stderr = os.Stderr
	return cmd.Start()
}
