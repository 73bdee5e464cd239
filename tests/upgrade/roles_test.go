package upgrade

import (
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// Each incident has a config of its own, so that the roles for one feature
// cannot cover for what another lacks. A 403 is no failure in itself: today's
// driftmend may try a read that the release did not know, if it can do without.
func TestRolesThatTheReleasePrintedStillSuffice(t *testing.T) {
	t.Parallel()
	fromEachRelease(t, rolesStillSuffice)
}

func rolesStillSuffice(t *testing.T, commit string) {
	for name, stage := range map[string]func(*testing.T) incident{
		"webhook by secret":    webhookBySecret,
		"apiservice by secret": apiServiceBySecret,
		"crd by secret":        crdBySecret,
		"servedBy":             selfSignedBackend,
		"restartStale":         stalePods,
		"apis":                 apiThatFails,
		"audit":                unlistedBundle,
		"revisions":            changedSecret,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := stage(t)
			release := releaseOf(t, i.Scenario, commit).Program
			reader, writer := grant(t, i, release, "reader", "--read-only"), grant(t, i, release, "writer")

			for _, build := range []struct{ name, program string }{
				{"the release", release},
				{"today's driftmend", i.Cluster.Program(scenario.Driftmend)},
			} {
				run := func(user cluster.User, command string) outcome {
					result := i.RunWith(scenario.RunOptions{Program: build.program, User: user}, i.config, command)
					return outcome{result.ExitCode, result.Finding(i.check, i.subject).Status}
				}
				assert.Equal(t, outcome{0, "ok"}, run(writer, "fix"), "fix by %s, before the fault", build.name)
				i.strike()
				assert.Equal(t, i.checked, run(reader, "check"), "check by %s", build.name)
				assert.Equal(t, i.fixed, run(writer, "fix"), "fix by %s", build.name)
				if i.mend != nil {
					i.mend()
				}
				wait := i.RunWith(scenario.RunOptions{Program: build.program, User: reader}, i.config, "wait", "--timeout=1m")
				assert.Zero(t, wait.ExitCode, "wait by %s", build.name)
			}
		})
	}
}

// grant makes a user who has only the roles that program prints for the incident's config.
func grant(t *testing.T, i incident, program, account string, flags ...string) cluster.User {
	t.Helper()
	args := append([]string{"rbac", "--service-account", i.StateNamespace + "/" + account}, flags...)
	printed := i.RunWith(scenario.RunOptions{Program: program}, i.config, args...)
	require.Zero(t, printed.ExitCode)

	var roles []rbacv1.Role
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(printed.Stdout)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(t, err)
		if object.Object == nil {
			continue
		}
		i.Create(object)
		var role rbacv1.Role
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
		if len(role.Rules) > 0 {
			roles = append(roles, role)
		}
	}
	user := cluster.ServiceAccount(i.StateNamespace, account)
	for _, role := range roles {
		i.WaitAllowed(user, role.Namespace, role.Rules[0])
	}
	return user
}
