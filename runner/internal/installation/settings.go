package installation

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/config"
)

// Settings is what an installation's runs are about.
type Settings struct {
	// Config has its presets spelled out, those of --preset too.
	Config config.Config
	// Configured is set if there is a config or a preset.
	Configured bool
	// Namespaces and Only are the values of the flags of those names.
	Namespaces, Only []string
}

// StateNamespace returns where the installation keeps its ledger.
func (i Installation) StateNamespace() (string, error) {
	values, err := i.flag("state-namespace")
	if err != nil || len(values) == 0 {
		return i.Object.Namespace, i.explain(err)
	}
	return values[0], i.explain(checks.ValidateNamespace(values[0]))
}

// ClusterName returns what its notifications call the cluster. It is empty if there is
// no such name, or only the kubelet knows it.
func (i Installation) ClusterName() string {
	values, err := i.values("cluster-name")
	if err != nil {
		return ""
	}
	return values[0]
}

// Settings reads the config, and the flags that add to it or narrow it.
func (i Installation) Settings() (Settings, error) {
	settings, err := i.settings()
	return settings, i.explain(err)
}

func (i Installation) settings() (s Settings, err error) {
	var (
		files, presetNames []string
		text               string
		errs               [5]error
	)
	files, errs[0] = i.flag("config")
	presetNames, errs[1] = i.flag("preset")
	s.Namespaces, errs[2] = i.flag("namespace", "n")
	s.Only, errs[3] = i.flag("only")
	text, errs[4] = i.variable("DRIFTMEND_CONFIG_YAML")
	if err := errors.Join(errs[:]...); err != nil {
		return s, err
	}
	switch {
	case len(files) > 0:
		return s, fmt.Errorf("its config is the file %s in its pod", files[0])
	case text == "" && len(i.container.EnvFrom) > 0:
		return s, errors.New("its config may come from envFrom")
	}
	// A check that this release lacks would select nothing, and the run would pass.
	for _, check := range s.Only {
		if !slices.Contains(config.CheckNames(), check) {
			return s, fmt.Errorf("unknown check %q in --only", check)
		}
	}

	presets := make([]config.Preset, len(presetNames))
	for n, name := range presetNames {
		if presets[n], err = config.ParsePreset(name); err != nil {
			return s, err
		}
	}
	if s.Config = config.Default(); text != "" {
		if s.Config, err = config.Parse("its config", []byte(text)); err != nil {
			return s, err
		}
	}
	s.Configured = text != "" || len(presets) > 0
	s.Config, err = s.Config.Expand(presets...)
	return s, err
}

func (i Installation) explain(err error) error {
	if err == nil {
		return nil
	}
	return &Error{
		Cause: fmt.Sprintf("the settings of %s cannot be used: %s", i.Object, strings.ReplaceAll(err.Error(), "\n", "; ")),
		Cure:  "give --config and --state-namespace in place of --installed, or run the release that is installed if that is newer",
	}
}

// flag returns a flag's values, split at commas and spaces. It is not for a flag whose value may
// contain those.
func (i Installation) flag(names ...string) ([]string, error) {
	values, err := i.values(names...)
	return strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' }), err
}

// values returns those of a flag as the pod would see them: from its arguments, else the one of its variable, which may be empty.
func (i Installation) values(names ...string) (values []string, err error) {
	env := i.environment()
	args := slices.Concat(i.container.Command, i.container.Args)
	for n, arg := range args {
		name, value, inline := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || !slices.Contains(names, name) {
			continue
		}
		if !inline && n+1 < len(args) {
			value = args[n+1]
		}
		expanded := env.expand(value)
		values, err = append(values, expanded.text), errors.Join(err, expanded.err)
	}
	if len(values) == 0 {
		variable := env["DRIFTMEND_"+strings.ToUpper(strings.ReplaceAll(names[0], "-", "_"))]
		values, err = []string{variable.text}, variable.err
	}
	return values, err
}

func (i Installation) variable(name string) (string, error) {
	value := i.environment()[name]
	return value.text, value.err
}

// environment holds a container's variables, by name.
type environment map[string]value

// value has an error in place of its text if only the kubelet knows that.
type value struct {
	text string
	err  error
}

func (i Installation) environment() environment {
	env := environment{}
	for _, variable := range i.container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			env[variable.Name] = env.expand(variable.Value)
		case isOwnNamespace(from):
			env[variable.Name] = value{text: i.Object.Namespace}
		default:
			env[variable.Name] = value{err: fmt.Errorf("its variable %s comes from another object", variable.Name)}
		}
	}
	return env
}

func isOwnNamespace(from *corev1.EnvVarSource) bool {
	return from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace"
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand does as the kubelet does: $$ is one $, $(NAME) is an earlier variable, and a reference to no variable stays.
func (e environment) expand(text string) (expanded value) {
	expanded.text = reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		named, defined := e[match[len("$("):len(match)-len(")")]]
		if !defined {
			return match
		}
		expanded.err = errors.Join(expanded.err, named.err)
		return named.text
	})
	return expanded
}
