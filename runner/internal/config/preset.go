package config

import (
	"cmp"
	"embed"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/template"
)

//go:embed presets/*.yaml
var presetFiles embed.FS

var presets = template.Must(template.ParseFS(presetFiles, "presets/*.yaml"))

// Preset is a named piece of config.
type Preset struct {
	// Name is the preset's name.
	Name PresetName `json:"name"`
	// Namespace is where its subject is installed. The default is the preset's name.
	Namespace Namespace `json:"namespace,omitempty"`
	// Optional skips a subject that is not installed yet.
	Optional bool `json:"optional,omitempty"`
}

// PresetName is the name of a preset.
type PresetName string

// PresetNames returns the name of every preset.
func PresetNames() (names []string) {
	for _, preset := range presets.Templates() {
		names = append(names, strings.TrimSuffix(preset.Name(), path.Ext(preset.Name())))
	}
	slices.Sort(names)
	return names
}

// UnmarshalText accepts the names of presets.
func (n *PresetName) UnmarshalText(text []byte) error {
	if !slices.Contains(PresetNames(), string(text)) {
		return fmt.Errorf("unknown preset %q%s", text, Suggest(string(text), PresetNames()))
	}
	*n = PresetName(text)
	return nil
}

// ParsePreset reads NAME[:NAMESPACE].
func ParsePreset(text string) (preset Preset, err error) {
	name, namespace, qualified := strings.Cut(text, ":")
	err = preset.Name.UnmarshalText([]byte(name))
	if err == nil && qualified {
		err = preset.Namespace.UnmarshalText([]byte(namespace))
	}
	return preset, err
}

// Text returns the preset as the commented config that it stands for.
func (p Preset) Text() (string, error) {
	p.Namespace = cmp.Or(p.Namespace, Namespace(p.Name))
	var text strings.Builder
	err := presets.ExecuteTemplate(&text, string(p.Name)+".yaml", p)
	return text.String(), err
}

// Expand returns the config with its presets, and more, spelled out.
func (c Config) Expand(more ...Preset) (Config, error) {
	seen := map[string]bool{}
	for _, preset := range slices.Concat(c.Presets, more) {
		text, err := preset.Text()
		if err != nil {
			return c, err
		}
		if seen[text] {
			continue
		}
		seen[text] = true
		part, err := Parse("preset "+string(preset.Name), []byte(text))
		if err != nil {
			return c, err
		}
		c.CABundles = slices.Concat(c.CABundles, part.CABundles)
		c.APIs = slices.Concat(c.APIs, part.APIs)
		c.Sidecars = slices.Concat(c.Sidecars, part.Sidecars)
	}
	c.Presets = nil
	return c, nil
}
