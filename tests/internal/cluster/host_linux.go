package cluster

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var (
	// systemDirs hold iptables, and are missing from many a PATH.
	systemDirs = []string{"/usr/sbin", "/sbin"}
	cniDirs    = []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"}
)

// prepareHost readies the machine for a node, or says all that it lacks.
func (p *plan) prepareHost() error {
	var missing []string
	if os.Geteuid() != 0 {
		missing = append(missing, "root")
	}
	for _, program := range []string{"containerd", "ctr", "runc", "iptables"} {
		if findProgram(program, systemDirs) == "" {
			missing = append(missing, program)
		}
	}
	if p.Host.Busybox = findProgram("busybox", systemDirs); !isStatic(p.Host.Busybox) {
		missing = append(missing, "a static busybox")
	}
	i := slices.IndexFunc(cniDirs, func(dir string) bool { return isProgram(filepath.Join(dir, "host-local")) })
	if i >= 0 {
		p.Host.CNIDir = cniDirs[i]
	} else {
		missing = append(missing, "the CNI plugins")
	}
	workingDir, err := os.Getwd()
	if err != nil {
		return err
	}
	for _, hidden := range privateDirs {
		if strings.HasPrefix(workingDir, hidden+"/") || strings.HasPrefix(p.Dir, hidden+"/") {
			missing = append(missing, "a checkout and a TMPDIR outside "+hidden)
		}
	}
	if len(missing) > 0 {
		return errors.New("a node needs " + strings.Join(missing, ", "))
	}
	if err := createCgroups(filepath.Base(p.Dir)); err != nil {
		return fmt.Errorf("a node needs cgroups of its own: %w", err)
	}
	return nil
}

// findProgram searches PATH and then dirs. It returns "" when it finds nothing.
func findProgram(name string, dirs []string) string {
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); isProgram(path) {
			return path
		}
	}
	return ""
}

func isProgram(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func isStatic(path string) bool {
	binary, err := elf.Open(path)
	if err != nil {
		return false
	}
	dynamic := slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	return binary.Close() == nil && !dynamic
}
