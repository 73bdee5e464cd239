package deploy

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

type permission struct{ namespace, verb, group, resource, name string }

// granted spells out what the roles among the manifests grant to an account.
func (s site) granted(all manifests, account string) (permissions []permission) {
	s.t.Helper()
	subject := rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: s.StateNamespace, Name: account}
	bindings := ofKind[rbacv1.RoleBinding](s, all, "RoleBinding", "ClusterRoleBinding")
	for _, role := range ofKind[rbacv1.Role](s, all, "Role", "ClusterRole") {
		bound := slices.ContainsFunc(bindings, func(b rbacv1.RoleBinding) bool {
			return b.Namespace == role.Namespace && b.RoleRef.Kind == role.Kind && b.RoleRef.Name == role.Name &&
				slices.Contains(b.Subjects, subject)
		})
		if !bound {
			continue
		}
		for _, rule := range role.Rules {
			require.Len(s.t, slices.Concat(rule.APIGroups, rule.Resources), 2)
			group, resource := rule.APIGroups[0], rule.Resources[0]
			for _, verb := range rule.Verbs {
				for name := range strings.SplitSeq(strings.Join(rule.ResourceNames, " "), " ") {
					permissions = append(permissions, permission{role.Namespace, verb, group, resource, name})
				}
			}
		}
	}
	return permissions
}

func (s site) printedRoles(config string, flags ...string) string {
	s.t.Helper()
	args := []string{"rbac", "--service-account", s.StateNamespace + "/driftmend"}
	printed := s.Run(config, append(args, flags...)...)
	require.Zero(s.t, printed.ExitCode, printed.Stderr)
	return printed.Stdout
}

// entries has every form that asks for a permission, each with its key.
var entries = [][2]string{
	{"caBundles", `{target: apiservice/v1.a.example.com, secret: a/tls}`},
	{"caBundles", `{target: CRD/widgets.example.com, secret: b/tls, restartStale: true}`},
	{"caBundles", `{target: validatingwebhookconfigurations.admissionregistration.k8s.io/policy,
  servedBy: c/sts/policy}`},
	{"caBundles", `{target: MutatingWebhookConfiguration/inject, servedBy: a/deployment.v1.apps/inject}`},
	{"caBundles", `{target: crd/argo.example.com, servedBy: d/rollout/argo}`},
	{"caBundles", `{target: crd/apart.example.com, secret: a/leaf, ca: b/cm/ca}`},
	{"caBundles", `{target: crd/alone.example.com, ca: c/secret/ca}`},
	{"caBundles", `{target: crd/issued.example.com, secret: d/issued, issue: {}}`},
	{"caBundles", `{target: crd/adopted.example.com, secret: a/adopted,
  issue: {adopt: true, keys: certgen, services: [hooks]}}`},
	{"webhooks", `{target: validatingwebhookconfiguration/bare}`},
	{"webhooks", `{target: mutatingwebhookconfiguration/m, workload: a/deploy/m,
  probe: {resource: pods, object: {apiVersion: v1, kind: Pod, metadata: {name: p, namespace: b}}}}`},
	{"webhooks", `{target: crd/ws.example.com, workload: b/sts/w,
  probe: {resource: ws, object: {apiVersion: example.com/v2, kind: W, metadata: {name: p}}}}`},
	{"apis", `{apiService: v1.b.example.com}`},
	{"apis", `{apiService: v1.c.example.com, workload: b/ds/api}`},
	{"sidecars", `{workload: a/deploy/web, container: p}`},
	{"sidecars", `{workload: a/deploy/file, container: p, source: secret/one, fallbackSource: cm/two,
  expect: [{file: /f, containsKey: k}], repair: [{touch: secrets/three}]}`},
	{"sidecars", `{workload: b/statefulsets/http, container: p,
  expect: [{http: {port: 1}, matches: x}], repair: [{exec: [x]}, {restart: {}}]}`},
	{"sidecars", `{workload: c/daemonset/log, container: p,
  expect: [{log: {}, matches: x}], repair: [{touch: configmap/c}, {http: {port: 1}}, {evict: {}}]}`},
	{"sidecars", `{workload: d/deploy/exec, container: p, expect: [{exec: [x]}]}`},
	{"sidecars", `{workload: d/deploy/tls, container: p, source: secret/tls,
  expect: [{tls: {port: 1}, servesKey: k}]}`},
	// YAML would read these names as a number and as true, if a template left them unquoted.
	{"sidecars", `{workload: 010/ro/true, container: p, source: cm/1e3, repair: [{restart: {}}]}`},
	{"sidecars", `{selector: mesh=on, namespaceSelector: team, container: p,
  expect: [{image: {}, matches: x}], repair: [{evict: {}}, {restart: {}}]}`},
	{"sidecars", `{selector: example.com/tls, container: p, source: secret/tls,
  expect: [{tls: {port: 1}, servesKey: k}], repair: [{touch: cm/c}, {exec: [x]}]}`},
	{"presets", `{name: kapp-controller}`},
	{"presets", `{name: kapp-controller, namespace: tkg, optional: true}`},
}

const narrow = "audit: false\nrevisions: {enabled: false}\n"

// unusualConfigs have the defaults, the scopes and the spellings that entries lacks.
var unusualConfigs = []string{
	"",
	narrow,
	"namespaces:\naudit:\nrevisions:\n",
	"\ufeff---\r\n# saved on Windows\r\n---\r\nnamespaces: [a]\r\n",
	`{namespaces: [namespace/a], presets: [{name: kapp-controller, namespace: ns/b}],
  caBundles: [{target: crd/c.example.com, secret: c/secret/tls}],
  apis: [{apiService: apiservice.apiregistration.k8s.io/v1.d.example.com}]}`,
	// A key with no value counts only if it is a section, and a command counts even if it reads as false.
	narrow + `sidecars:
- {workload: a/ds/bare, container: p, source: ,
  expect: [{log: , file: "", exec: , matches: x}], repair: [{touch: , evict: }, {restart: }]}
- {workload: b/ds/false, container: p, expect: [{exec: [false]}]}
caBundles: [{target: crd/c.example.com, secret: c/tls, ca: , restartStale: false}]`,
	// A selector's permissions follow the namespaces that are searched.
	narrow + `namespaces: [a, b]
sidecars: [{selector: mesh, namespaceSelector: team, container: p, source: secret/s,
  expect: [{file: /f, equalsKey: k}], repair: [{touch: cm/c}, {restart: {}}]}]`,
	narrow + "namespaceSelector: team",
	narrow + "namespaceSelector: team\nnamespaces: [a, b]",
	narrow + toSlack,
	`namespaces: [a, kube-system, kube-b]
excludeNamespaces: [kube-*, ns/c]
caBundles: [{target: crd/c.example.com, secret: c/tls}]`,
	"compat: {reloader: true}",
	"{restarts: {fallback: true}, revisions: {podSelector: broker}}",
	"{namespaces: [a, b], restarts: {fallback: true}, revisions: {podSelector: broker}}",
	narrow + "restarts: {fallback: true}",
	"{namespaces: [a], compat: {reloaderAutoAll: true, certManager: true}}",
	narrow + "compat: {reloader: true, certManager: true}",
}

func randomConfig(random *rand.Rand) string {
	lists := map[string][]string{}
	// Both presets would list one APIService twice.
	for _, entry := range entries[:len(entries)-1] {
		if random.IntN(3) == 0 {
			lists[entry[0]] = append(lists[entry[0]], entry[1])
		}
	}
	config := fmt.Sprintf("audit: %t\nrevisions: {enabled: %t}\ncompat: {certManager: %t}\nnamespaces: [%s]\n",
		random.IntN(2) == 0, random.IntN(2) == 0, random.IntN(3) == 0, []string{"", "a", "b, e"}[random.IntN(3)])
	for _, key := range []string{"caBundles", "apis", "webhooks", "sidecars", "presets"} {
		config += fmt.Sprintf("%s: [%s]\n", key, strings.Join(lists[key], ", "))
	}
	return config
}

// Each permission is written twice: in a check's needs.go, and in the chart's templates/needs.
// A config key that asks for a permission needs a line in entries, or this test cannot see it.
func TestChartGrantsWhatTheChecksDeclare(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	configs := slices.Clone(unusualConfigs)
	for _, entry := range entries {
		configs = append(configs, fmt.Sprintf("%s%s: [%s]\n", narrow, entry[0], entry[1]))
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 6 {
		configs = append(configs, randomConfig(random))
	}

	for i, config := range configs {
		printed := func(flags ...string) []permission {
			return s.granted(s.parse(s.printedRoles(config, flags...)), "driftmend")
		}
		rendered := func(values string) (scheduled, preHook []permission) {
			all := s.release(helms[i%len(helms)]).render(values, "--set-file=config="+s.file("config.yaml", config))
			return s.granted(all, "driftmend"), s.granted(all, "driftmend-pre-hook")
		}
		writing, preHook := rendered("hooks: {deployer: kapp}")
		reading, _ := rendered("readOnly: true")
		watching, watchingPreHook := rendered("{mode: watch, hooks: {deployer: kapp}}")

		assert.ElementsMatch(t, printed(), writing, config)
		assert.ElementsMatch(t, printed("--read-only"), reading, "read-only:\n%s", config)
		assert.ElementsMatch(t, printed("--only=ca-bundle", "--no-notify"), preHook, "kapp's pre-hook:\n%s", config)
		assert.ElementsMatch(t, printed("--watch"), watching, "watch:\n%s", config)
		assert.ElementsMatch(t, preHook, watchingPreHook, "a hook never watches:\n%s", config)
		assertWatchingNamesEachSecret(s, config, watching)
		assertWritingListsNoSecret(s, config, writing)
		assertReadingChangesNothing(s, config, reading)
	}
}

func assertWatchingNamesEachSecret(s site, config string, permissions []permission) {
	s.t.Helper()
	if !strings.HasPrefix(config, narrow) || strings.Contains(config, "certManager: true") {
		return
	}
	for _, p := range permissions {
		// RBAC cannot narrow create to a name.
		if p.resource == "secrets" && p.verb != "create" && p.namespace != s.StateNamespace {
			assert.NotEmpty(s.t, p.name, "%+v for\n%s", p, config)
		}
	}
}

func assertWritingListsNoSecret(s site, config string, permissions []permission) {
	s.t.Helper()
	for _, p := range permissions {
		assert.NotEqual(s.t, "watch", p.verb)
		if p.resource == "secrets" && p.namespace != s.StateNamespace {
			issues := regexp.MustCompile(`secret: ` + p.namespace + `/\w+,\s+issue:`).MatchString(config)
			allowed := p.verb == "get" || p.verb == "patch" && p.name != "" || p.verb == "create" && issues ||
				p.verb != "list" && strings.Contains(config, "fallback: true")
			assert.True(s.t, allowed, "%+v for\n%s", p, config)
		}
	}
}

func assertReadingChangesNothing(s site, config string, permissions []permission) {
	s.t.Helper()
	for _, p := range permissions {
		reads := p.verb == "get" || p.verb == "list"
		entersPod := p.resource == "pods/exec" || p.resource == "pods/portforward"
		probes := p.verb == "create" && strings.Contains(config, "probe: {resource: "+p.resource)
		assert.True(s.t, reads || entersPod || probes, "read-only: %+v", p)
	}
}

func TestDefaultRolesCannotEnterPods(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	permissions := s.granted(s.release(tools.Helm4).render(""), "driftmend")
	assert.Contains(t, permissions, permission{verb: "patch", group: "apps", resource: "deployments"})
	for _, p := range permissions {
		if p.resource != "pods/eviction" {
			assert.NotContains(t, p.resource, "/")
		}
	}
}

func TestNamespacesAloneNeedNoClusterRole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Secret("db", objects.Data{"password": "one"})
	web := s.Deploy("web", objects.Hollow(), objects.EnvFromSecret("db"), optedIn)
	config := fmt.Sprintf("{namespaces: [%s], audit: false, restarts: {settle: 0s, soak: 0s}}", s.Namespace)
	account := scenario.RunOptions{User: cluster.ServiceAccount(s.StateNamespace, "driftmend")}

	refused := s.RunWith(account, config, "fix")
	assert.Equal(t, 3, refused.ExitCode)
	assert.Contains(t, refused.Stdout, "missing the rule")

	roles := s.printedRoles(config)
	assert.NotContains(t, roles, "ClusterRole")
	s.kubectl("apply", "--filename", s.file("roles.yaml", roles))
	s.Eventually("the roles hold", func() bool {
		baseline := s.RunWith(account, config, "fix")
		return baseline.ExitCode == 0 && len(baseline.Requests.Forbidden()) == 0
	})
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"password": "two"})
	fix := s.RunWith(account, config, "fix")
	assert.Equal(t, "fixed", fix.Finding("revision", web).Status)
	assert.Empty(t, fix.Requests.Forbidden().Strings())
}
