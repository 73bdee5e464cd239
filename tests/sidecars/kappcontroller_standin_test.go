//go:build !kappcontroller

package sidecars_test

import (
	"testing"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func installKappController(_ *testing.T, s *scenario.Scenario) *objects.KappController {
	return s.KappController(objects.KappOptions{APIService: objects.KappAPIService})
}
