package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/installation"
)

// installed is what --installed has found, beside the config. A flag that is given wins over each.
type installed struct {
	namespace, stateNamespace, clusterName string
	namespaces, only                       []string
	// denied is set if it may not be read, and the command does without. Only the namespaces are set then.
	denied bool
}

func (s *settings) checkInstalled() error {
	if s.String("installed") == "" {
		return nil
	}
	_, err := installation.ParseRef(s.String("installed"))
	return s.fault("installed", err)
}

// adoptInstallation takes on the settings of the installation that --installed names, if it names one.
func (s *settings) adoptInstallation() error {
	if s.String("installed") == "" || !shows(s.Command, "installed") {
		return nil
	}
	ref, err := installation.ParseRef(s.String("installed"))
	if err != nil {
		return err
	}
	found, err := s.findInstallation(ref)
	if request := new(checks.RequestError); s.Command.Name == "explain" && errors.As(err, &request) && request.Denied() {
		// A team is handed the operator's command, and can still learn much about its own workload.
		s.installed = &installed{namespace: ref.Namespace, stateNamespace: cmp.Or(s.String("state-namespace"), ref.Namespace), denied: true}
		return nil
	}
	if err != nil {
		return err
	}
	s.installed = &installed{namespace: found.Object.Namespace, clusterName: found.ClusterName()}
	if s.String("state-namespace") == "" {
		if s.installed.stateNamespace, err = found.StateNamespace(); err != nil {
			return err
		}
	}
	s.log.Debug().Stringer("from", found.Object).Msg("using the installed settings")
	if !s.usesConfig {
		return nil
	}

	theirs, err := found.Settings()
	if err != nil {
		return err
	}
	presets, err := s.presets()
	if err != nil {
		return err
	}
	s.installed.namespaces, s.installed.only, s.configured = theirs.Namespaces, theirs.Only, theirs.Configured || len(presets) > 0
	s.config, err = theirs.Config.Expand(presets...)
	return err
}

func (s *settings) findInstallation(ref installation.Ref) (installation.Installation, error) {
	c, err := s.connect()
	if err != nil {
		return installation.Installation{}, err
	}
	client, err := c.client(min(contactPatience, s.timeout()))
	if err != nil {
		return installation.Installation{}, err
	}
	ctx, cancel := context.WithTimeout(s.Context.Context, s.timeout())
	defer cancel()
	defer s.spend(time.Now())
	return installation.Find(ctx, client, ref)
}

// installationFailure turns an error of adoptInstallation into a usage error or, if a request failed,
// into one that exits as unknown.
func (s *settings) installationFailure(err error) error {
	switch {
	case errors.As(err, new(*installation.Error)):
		return s.fault("installed", err)
	case errors.As(err, new(*checks.RequestError)):
		if hint := installation.Unusable(checks.Finding{}, err).Hint; hint != "" {
			err = fmt.Errorf("%w; %s", err, hint)
		}
		return unobserved(s.fault("installed", err))
	}
	return err
}

// stateNamespace is empty if neither the flag nor an installation names one.
func (s *settings) stateNamespace() string {
	if s.installed != nil && s.installed.stateNamespace != "" {
		return s.installed.stateNamespace
	}
	return s.String("state-namespace")
}

// clusterName is empty if neither the flag nor an installation gives one.
func (s *settings) clusterName() string {
	if s.installed != nil && s.String("cluster-name") == "" {
		return s.installed.clusterName
	}
	return s.String("cluster-name")
}

func (s *settings) namespaces() []string {
	if s.installed != nil && len(s.StringSlice("namespace")) == 0 {
		return s.installed.namespaces
	}
	return s.StringSlice("namespace")
}

func (s *settings) only() []string {
	if s.installed != nil && len(s.StringSlice("only")) == 0 {
		return s.installed.only
	}
	return s.StringSlice("only")
}
