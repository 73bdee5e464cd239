package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

// A plan is what the outer process hands to those in the namespaces.
type plan struct {
	Dir               string
	Others            int
	Index             int // which of the network's clusters this is; the first is 0
	Level             Level
	NoNode            string // why Level is not Node
	NoAudit           bool
	AdmissionPolicies bool
	Tools             tools.Paths
	Missing           map[tools.Tool]string
	Host              nodeHost

	Releases  map[string]Release
	NoRelease string // why one that was asked for is missing
}

// nodeHost is what a node takes from the machine.
type nodeHost struct {
	Busybox string
	CNIDir  string
}

func (p *plan) path(elements ...string) string {
	return filepath.Join(p.Dir, filepath.Join(elements...))
}

// other returns the plan of a further cluster, which has a directory and ports of its own.
func (p *plan) other(index int) (*plan, error) {
	other, name := *p, fmt.Sprint("cluster-", index)
	other.Dir = p.path(name)
	other.Index = index
	other.Level = min(p.Level, ControlPlane)
	other.NoNode = "only the first cluster has a node"
	// It shares the programs, and its logs are kept with the others.
	return &other, errors.Join(
		os.MkdirAll(other.Dir, 0o700), os.MkdirAll(p.path("log", name), 0o700),
		os.Symlink(p.path("bin"), other.path("bin")), os.Symlink(p.path("log", name), other.path("log")))
}

// provide does all that may need the real network.
func (p *plan) provide(ctx context.Context, options Options) (err error) {
	wanted := []tools.Tool{tools.Etcd, tools.APIServer, tools.Kubectl}
	if p.Level >= ControlPlane {
		wanted = append(wanted, tools.ControllerManager, tools.Scheduler)
	}
	if p.Level == Node {
		wanted = append(wanted, tools.Kubelet, tools.Proxy)
	}
	if p.Tools, err = tools.Find(ctx, wanted...); err != nil {
		return err
	}
	p.Missing = map[tools.Tool]string{}
	for _, tool := range options.Tools {
		found, err := tools.Find(ctx, tool)
		if maps.Copy(p.Tools, found); err != nil {
			p.Missing[tool] = err.Error()
		}
	}
	if p.Level == Node {
		// It runs in an image with no C library, which the race detector needs.
		if err := p.build(ctx, false, "./tests/fixture"); err != nil {
			return err
		}
	}
	if err := p.provideReleases(ctx, options.Releases); err != nil {
		return err
	}
	return p.build(ctx, os.Getenv(RaceVariable) == "true", options.Programs...)
}

func (p *plan) build(ctx context.Context, race bool, programs ...string) error {
	root, err := ModuleRoot()
	if err != nil || len(programs) == 0 {
		return err
	}
	return goBuild(ctx, root, p.path("bin"), race, programs...)
}

// goBuild builds programs of the module at root into the directory bin.
func goBuild(ctx context.Context, root, bin string, race bool, programs ...string) error {
	args, cgo := []string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin + string(filepath.Separator)}, "0"
	if race {
		args, cgo = append(args, "-race"), "1"
	}
	build := exec.CommandContext(ctx, "go", append(args, programs...)...)
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED="+cgo)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build %v: %w\n%s", programs, err, output)
	}
	return nil
}

// ModuleRoot returns the directory of the go.mod above the working directory.
func ModuleRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is outside the repository")
}
