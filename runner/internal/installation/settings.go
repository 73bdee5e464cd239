package installation

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks/conf"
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
	values, err := listFlag(i.container, "state-namespace")
	if err != nil || len(values) == 0 {
		return i.Object.Namespace, i.explain(err)
	}
	return values[0], i.explain(conf.ValidateNamespace(values[0]))
}

// ClusterName returns what its notifications call the cluster. It is empty if there is
// no such name, or only the kubelet knows it.
func (i Installation) ClusterName() string {
	name, err := flag(i.container, "cluster-name")
	if err != nil {
		return ""
	}
	return name
}

// Settings reads the config, and the flags that add to it or narrow it.
func (i Installation) Settings() (Settings, error) {
	text, textErr := configText(i.container)
	presets, presetsErr := listFlag(i.container, "preset")
	namespaces, namespacesErr := listFlag(i.container, "namespace", "n")
	only, onlyErr := listFlag(i.container, "only")
	if err := errors.Join(textErr, presetsErr, namespacesErr, onlyErr); err != nil {
		return Settings{}, i.explain(err)
	}
	// A check that this release lacks would select nothing, and the run would pass.
	for _, check := range only {
		if !slices.Contains(config.CheckNames(), check) {
			return Settings{}, i.explain(fmt.Errorf("unknown check %q in --only", check))
		}
	}
	parsed, err := parseConfig(text, presets)
	if err != nil {
		return Settings{}, i.explain(err)
	}
	return Settings{Config: parsed, Configured: text != "" || len(presets) > 0, Namespaces: namespaces, Only: only}, nil
}

func (i Installation) explain(err error) error {
	if err == nil {
		return nil
	}
	cause := strings.ReplaceAll(err.Error(), "\n", "; ")
	return &Error{
		Cause: fmt.Sprintf("the settings of %s cannot be used: %s", i.Object, cause),
		Cure: "give --config and --state-namespace in place of --installed, " +
			"or run the release that is installed if that is newer",
	}
}

// configText returns the container's config, which is empty if it runs with the defaults.
func configText(container corev1.Container) (string, error) {
	file, fileErr := flag(container, "config")
	text, textErr := variable(container, "DRIFTMEND_CONFIG_YAML")
	switch {
	case fileErr != nil || textErr != nil:
		return "", errors.Join(fileErr, textErr)
	case file != "":
		return "", fmt.Errorf("its config is the file %s in its pod", file)
	case text == "" && len(container.EnvFrom) > 0:
		return "", errors.New("its config may come from envFrom")
	}
	return text, nil
}

func parseConfig(text string, presetNames []string) (config.Config, error) {
	var presets []config.Preset
	for _, name := range presetNames {
		preset, err := config.ParsePreset(name)
		if err != nil {
			return config.Config{}, err
		}
		presets = append(presets, preset)
	}
	if text == "" {
		return config.Default().Expand(presets...)
	}
	parsed, err := config.Parse("its config", []byte(text))
	if err != nil {
		return config.Config{}, err
	}
	return parsed.Expand(presets...)
}

// listFlag returns a flag's values, split at commas and spaces.
func listFlag(container corev1.Container, names ...string) ([]string, error) {
	text, err := flag(container, names...)
	return strings.Fields(strings.ReplaceAll(text, ",", " ")), err
}

// flag returns a flag's values from the container's arguments, joined by commas, or else the value of its variable.
// The first name is the flag's own, and any others are short for it.
func flag(container corev1.Container, names ...string) (string, error) {
	var values []string
	args := slices.Concat(container.Command, container.Args)
	for n, arg := range args {
		name, value, inline := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !strings.HasPrefix(arg, "-") || !slices.Contains(names, name) {
			continue
		}
		if !inline && n+1 < len(args) {
			value = args[n+1]
		}
		values = append(values, value)
	}
	if len(values) == 0 {
		return variable(container, "DRIFTMEND_"+strings.ToUpper(strings.ReplaceAll(names[0], "-", "_")))
	}
	return literal(container, strings.Join(values, ","))
}

// variable returns the value of one of the container's variables. Of two with one name, the last holds.
func variable(container corev1.Container, name string) (string, error) {
	for _, env := range slices.Backward(container.Env) {
		if env.Name != name {
			continue
		}
		if env.ValueFrom != nil {
			return "", fmt.Errorf("its variable %s comes from another object", name)
		}
		return literal(container, env.Value)
	}
	return "", nil
}

// literal undoes the chart's template driftmend.literal, which doubles each $. It refuses
// a text that refers to a variable as $(NAME), since only the kubelet knows what that becomes.
func literal(container corev1.Container, text string) (string, error) {
	unescaped := strings.ReplaceAll(text, "$$", "")
	for _, env := range container.Env {
		if strings.Contains(unescaped, "$("+env.Name+")") {
			return "", fmt.Errorf("a setting refers to $(%s), which only its pod knows", env.Name)
		}
	}
	return strings.ReplaceAll(text, "$$", "$"), nil
}
