package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// Whatever a team writes, it cannot open a window that the platform has closed, or make a finding of any length.
func FuzzTeamAnnotationsOnlyHoldBack(f *testing.F) {
	for _, windows := range []string{
		`[{start: "0 2 * * 1-5", duration: 2h, timeZone: Europe/Berlin}]`, `[{start: "* * * * *", duration: 2540400h}]`,
		`[{start: "0 0 29 2 *", duration: 1ns}]`, `[{start: "@every 1s", duration: 1h}]`,
		`[&a {start: "@daily", duration: 1h}, *a]`, "[]", "[null]",
	} {
		f.Add(windows, "false", "false")
	}
	f.Add("", "yes", " true ")
	nightly, err := parseWindows(`[{start: "0 2 * * *", duration: 2h}]`)
	require.NoError(f, err)
	noon := time.Date(2027, time.March, 1, 12, 0, 0, 0, time.UTC)

	f.Fuzz(func(t *testing.T, windows, paused, ignore string) {
		workload := &apps.Workload{
			Object: checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"},
			Annotations: map[string]string{
				apps.WindowsAnnotation: windows, apps.PausedAnnotation: paused, checks.IgnoreAnnotation: ignore,
			},
		}

		decision := HeldBack(Policy{Windows: nightly}, workload, apps.Namespace{}, noon)

		require.NotEmpty(t, decision.Status)
		require.Less(t, len(decision.Message), 4096)
		if !decision.Due.IsZero() {
			require.True(t, decision.Due.After(noon))
			require.Zero(t, newCalendar(nightly).closedUntil(decision.Due))
		}
	})
}
