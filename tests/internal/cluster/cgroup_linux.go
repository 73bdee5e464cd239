package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
)

const cgroupMount = "/sys/fs/cgroup"

// cgroupHierarchies returns the one hierarchy of cgroup v2, or all those of v1.
func cgroupHierarchies() ([]string, error) {
	if isCgroupV2() {
		return []string{cgroupMount}, nil
	}
	entries, err := os.ReadDir(cgroupMount)
	if err != nil {
		return nil, err
	}
	var hierarchies []string
	for _, entry := range entries {
		if entry.IsDir() { // and so not a link such as cpu -> cpu,cpuacct
			hierarchies = append(hierarchies, filepath.Join(cgroupMount, entry.Name()))
		}
	}
	return hierarchies, nil
}

func isCgroupV2() bool {
	var stat unix.Statfs_t
	return unix.Statfs(cgroupMount, &stat) == nil && stat.Type == unix.CGROUP2_SUPER_MAGIC
}

// createCgroups makes the subtree in which the kubelet keeps its pods.
func createCgroups(name string) error {
	hierarchies, err := cgroupHierarchies()
	if err != nil {
		return err
	}
	for _, hierarchy := range hierarchies {
		if err := os.Mkdir(filepath.Join(hierarchy, name), 0o755); err != nil {
			return err
		}
	}
	if isCgroupV2() {
		return delegateControllers()
	}
	return nil
}

// delegateControllers offers the root's children the controllers that the
// kubelet insists on, as any container runtime does.
func delegateControllers() error {
	available, err := os.ReadFile(filepath.Join(cgroupMount, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for controller := range strings.FieldsSeq(string(available)) {
		if !slices.Contains([]string{"cpu", "cpuset", "memory", "hugetlb", "pids"}, controller) {
			continue
		}
		if err := os.WriteFile(filepath.Join(cgroupMount, "cgroup.subtree_control"), []byte("+"+controller), 0); err != nil {
			return err
		}
	}
	return nil
}

func removeCgroups(name string) error {
	hierarchies, err := cgroupHierarchies()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, hierarchy := range hierarchies {
		err = errors.Join(err, removeCgroup(filepath.Join(hierarchy, name)))
	}
	return err
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroup(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	// A cgroup stays busy for a moment after its last process has died.
	var last error
	removed := func(context.Context) (bool, error) {
		last = os.Remove(dir)
		return !errors.Is(last, unix.EBUSY), nil
	}
	if wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, 10*time.Second, true, removed) != nil {
		return errors.Join(errors.New("processes outlived the cluster"), last)
	}
	return last
}
