package revision

import (
	"encoding/json"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/permit"
)

// configKeys is the part of the config that the permissions depend on.
type configKeys struct {
	Enabled bool `json:"revisions.enabled"`
}

var permissions = permit.Table[configKeys]{
	// Any workload may opt in, and may use any Secret or ConfigMap beside it.
	{If: "revisions.enabled", On: []permit.Key{permit.Searched}, Grant: []permit.Grant{
		permit.Any("get", checks.Secret, checks.ConfigMap), permit.Any("list", checks.WorkloadKinds()...), permit.RollAny,
	}},
}

func (check) Needs(scope checks.Scope) checks.Needs {
	// A config that disables the check never constructs it.
	return permissions.Needs(configKeys{Enabled: true}, permit.Places{Scope: scope})
}

// ChartRules gives go generate the permissions, to copy into the chart.
func (check) ChartRules(spell permit.Spell) (json.RawMessage, error) {
	return permissions.ChartRules(spell)
}
