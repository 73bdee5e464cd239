package cli

import (
	"errors"
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// workload returns the one that --workload names, or the zero Object without that flag.
func (s *settings) workload() (checks.Object, error) {
	// An unset shell variable must not mean every workload.
	if !s.typed("workload") && s.String("workload") == "" {
		return checks.Object{}, nil
	}
	var workload checks.WorkloadRef
	if err := workload.UnmarshalText([]byte(s.String("workload"))); err != nil {
		return checks.Object{}, s.fault("workload", err)
	}
	if !s.config.Scope(s.StringSlice("namespace")).Allows(workload.Namespace) {
		return checks.Object{}, s.fault("workload", fmt.Errorf("--namespace leaves out its namespace, %s", workload.Namespace))
	}
	return checks.Object(workload), nil
}

// target returns what --workload and --source name.
func (s *settings) target() (target gate.Target, err error) {
	target.Workload, err = s.workload()
	if shows(s.Command, "source") && (s.typed("source") || s.String("source") != "") {
		err = errors.Join(err, s.fault("source", target.Source.UnmarshalText([]byte(s.String("source")))))
	}
	return target, err
}

// narrowTo is target, and also narrows the config to it.
func (s *settings) narrowTo() (gate.Target, error) {
	target, err := s.target()
	if target != (gate.Target{}) {
		// The audit says nothing about a workload, and takes rights in the whole cluster.
		s.config.Audit = false
	}
	return target, err
}

// checkOneRun refuses the flags of fix that are for one run in a process that stays.
func (s *settings) checkOneRun() error {
	_, err := s.target()
	stays := s.watches() || s.schedule != nil
	for _, flag := range []string{"workload", "source"} {
		if stays && s.String(flag) != "" {
			err = errors.Join(err, s.fault(flag, errors.New("it is for one run: leave out --watch and --schedule")))
		}
	}
	if stays && s.Bool("now") {
		err = errors.Join(err, s.fault("now", errors.New("it is for one run: to do without windows and settle for good, change restarts in the config")))
	}
	return err
}
