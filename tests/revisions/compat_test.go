package revisions

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMovingOverFromReloaderAndWave(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	annotated := func(name, key string) {
		secret := objects.Secret(name, objects.Data{"key": "first"})
		secret.Annotations = map[string]string{key: "true"}
		s.Create(secret)
	}
	annotated("db", "example.com/plain")
	annotated("matched", "reloader.stakater.com/match")
	annotated("ignored", "reloader.stakater.com/ignore")
	on, auto := objects.EnvFromSecret, objects.Annotated("reloader.stakater.com/auto", "true")
	search := objects.Annotated("reloader.stakater.com/search", "true")
	wave := objects.Annotated("wave.pusher.com/update-on-config-change", "true")
	for name, tweaks := range map[string][]objects.Tweak{
		"auto":         {on("db"), auto},
		"named":        {objects.Annotated("secret.reloader.stakater.com/reload", "db")},
		"search":       {on("matched"), search},
		"wave":         {on("db"), wave},
		"wave-extra":   {wave, objects.Annotated("wave.pusher.com/extra-secrets", s.Namespace+"/db")},
		"no-excluded":  {on("db"), auto, objects.Annotated("secrets.exclude.reloader.stakater.com/reload", "db")},
		"no-ignored":   {on("ignored"), auto},
		"no-unmatched": {on("db"), search},
		"no-kind":      {on("db"), objects.Annotated("configmap.reloader.stakater.com/auto", "true")},
		"no-foreign":   {wave, objects.Annotated("wave.pusher.com/extra-secrets", "elsewhere/db")},
	} {
		s.Deploy(name, append(tweaks, objects.Hollow())...)
	}
	config := quick(s) + "compat: {reloader: true, wave: true}"

	s.Run(config, "fix").Exits(0).RepairsNothing()
	for _, name := range []string{"db", "matched", "ignored"} {
		s.UpdateSecret(name, objects.Data{"key": "second"})
	}
	fix := s.Run(config, "fix").Exits(0)

	var rolled []string
	for _, patch := range fix.Landed() {
		rolled = append(rolled, patch.Name)
	}
	assert.ElementsMatch(t, []string{"auto", "named", "search", "wave", "wave-extra"}, rolled)
}
