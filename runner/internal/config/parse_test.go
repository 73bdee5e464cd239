package config

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

//go:embed testdata/full.yaml
var full string

func parse(t *testing.T, text string) Config {
	t.Helper()
	config, err := Parse("f", []byte(text))
	require.NoError(t, err)
	return config
}

func encode(t *testing.T, as encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := as.NewEncoder().String(text)
	require.NoError(t, err)
	return encoded
}

func TestValuesReachTheirFields(t *testing.T) {
	config := parse(t, full)
	assert.Equal(t, []string{"shop", "kube-system"}, config.Scope(nil).Namespaces)
	assert.False(t, config.Audit)
	assert.Equal(t, conf.HolderRef{Kind: checks.CRD, Name: "widgets.example.com"}, config.CABundles[1].Target)
	secret := &conf.SecretRef{Kind: checks.Secret, Namespace: "kube-system", Name: "metrics-tls"}
	assert.Equal(t, secret, config.CABundles[0].Secret)
	assert.Equal(t, []string{"kill", "-HUP", "1"}, config.Sidecars[0].Repair[1].Exec)
	assert.NotNil(t, config.Sidecars[0].Repair[2].Evict)
	assert.Zero(t, config.Restarts.MaxConcurrent, "0 is a value, not an absence")
	assert.Equal(t, 90*time.Second, config.Restarts.Soak)
	assert.Equal(t, Default().Restarts.Settle, config.Restarts.Settle, "a section keeps the defaults that it does not set")
	assert.True(t, config.Revisions.Enabled)
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	var document map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(full), &document))
	compact, err := json.Marshal(document)
	require.NoError(t, err)
	tabbed, err := json.MarshalIndent(document, "", "\t")
	require.NoError(t, err)
	windows := strings.ReplaceAll(full, "\n", "\r\n")

	for name, text := range map[string]string{
		"CRLF":                    windows,
		"CR":                      strings.ReplaceAll(full, "\n", "\r"),
		"no final newline":        strings.TrimSpace(full),
		"trailing blanks":         strings.ReplaceAll(full, "\n", " \t\n"),
		"indented":                "  " + strings.ReplaceAll(full, "\n", "\n  "),
		"byte-order mark":         "\uFEFF" + full,
		"UTF-16 from PowerShell":  encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16 big-endian":       encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), full),
		"document markers":        "---\n" + full + "...\n",
		"empty documents":         "---\n# Source: chart\n---\n" + full + "---\n",
		"directive":               "%YAML 1.1\n---\n" + full,
		"JSON":                    string(compact),
		"JSON with tabs":          string(tabbed),
		"JSON that escapes slash": strings.ReplaceAll(string(compact), "/", `\/`),
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, parse(t, full), parse(t, text)) })
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	const (
		bundle  = "caBundles: [{target: %s, secret: a/b}]"
		secret  = "caBundles: [{target: crd/a.b, secret: %s}]"
		sidecar = "sidecars: [{container: c, workload: %s}]"
	)
	for _, c := range []struct {
		form, clean string
		others      []string
	}{
		{"%s", "{}", []string{"caBundles:\nrestarts:\naudit:\nrevisions:\n  enabled:\n  selector: ~\n"}},
		{"audit: %s", "false", []string{"False", "no", "off"}},
		{"restarts: {soak: %s}", "90s", []string{"1m30s", "1.5m", `"90s"`}},
		{"restarts: {maxPerRun: %s}", "20", []string{"20.0"}},
		{"restarts: {maxPerRun: %s}", "0", []string{"0.0"}},
		{"namespaces: [%s]", "shop", []string{"namespace/shop", "ns/shop"}},
		{"namespaces: [%s]", `"2024"`, []string{"2024"}},
		{"apis: [{apiService: %s}]", "v1.a.io", []string{"apiservice.apiregistration.k8s.io/v1.a.io", "APIService/v1.a.io"}},
		{bundle, "crd/a.b", []string{
			"CRDs/a.b", "CustomResourceDefinition/a.b", "customresourcedefinition.apiextensions.k8s.io/a.b",
		}},
		{bundle, "mutatingwebhookconfiguration/a", []string{"mutatingwebhookconfigurations.admissionregistration.k8s.io/a"}},
		{secret, "shop/tls", []string{"shop/secret/tls", "shop/Secrets/tls"}},
		{sidecar, "a/deployment/b", []string{
			"a/deploy/b", "a/Deployments/b", "a/deployment.apps/b", "a/deployments.v1.apps/b",
		}},
		{sidecar, "a/statefulset/b", []string{"a/sts/b", "a/STATEFULSET/b"}},
		{"sidecars: [{workload: a/ds/b, container: c, repair: [%s]}]", "{evict: {}}", []string{"{evict: }"}},
		{"caBundles: [%s]", "{target: crd/a, secret: a/b, optional: true}, " +
			"{target: crd/b, secret: a/b, optional: true}", []string{
			"&first {target: crd/a, secret: a/b, optional: true}, {<<: *first, target: crd/b}",
			"&first {target: crd/a, secret: a/b, optional: true}, {target: crd/b, <<: [*first, {optional: false}]}",
			"{target: crd/a, secret: &tls a/b, optional: &yes true}, {target: crd/b, secret: *tls, optional: *yes}",
		}},
	} {
		for _, other := range c.others {
			assert.Equal(t, parse(t, fmt.Sprintf(c.form, c.clean)), parse(t, fmt.Sprintf(c.form, other)), other)
		}
	}
	assert.Equal(t, "secret", parse(t, fmt.Sprintf(secret, "secret/secret/tls")).CABundles[0].Secret.Namespace)
	assert.Equal(t, "secrets", parse(t, fmt.Sprintf(secret, "secrets/tls")).CABundles[0].Secret.Namespace)
	parse(t, "kind: config")
}

func TestErrorNamesTheCause(t *testing.T) {
	window := func(start string) string { return "restarts: {windows: [{duration: 1h, start: '" + start + "'}]}" }
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: a}}"
	probe := func(keys string) string {
		return "webhooks:\n- target: validatingwebhookconfiguration/a\n  probe: {" + keys + "}"
	}
	for _, test := range []struct{ text, want string }{
		{"cabundles: []", `line 1: unknown key "cabundles"; did you mean "caBundles"?`},
		{"compat: {flux: true}", `compat: unknown key "flux"; expected one of reloader, reloaderAutoAll, wave, certManager`},
		{"audit: true\naudit: false", `line 2: the key "audit" is already set in line 1`},
		{"audit: 'false'", `audit: expected true or false, found the quoted text "false"`},
		{"namespaces: shop", `namespaces: expected a list, found "shop"`},
		{"namespaces: [Shop]", `"Shop" is not a namespace name`},
		{"namespaces:\n  -\n", `namespaces[0]: expected text, found nothing`},
		{"- audit", `expected keys with values, found a list`},
		{"apiVersion: v1", `"v1" is not driftmend.io/v1`},
		{"restarts: {soak: 10}", `expected a duration such as 30s, 10m, 2h or 365d, found "10"`},
		{"restarts: {soak: -1s}", `expected a duration`},
		{"restarts: {deadline: 0s}", `restarts.deadline: must be longer than 0s`},
		{"restarts: {maxPerRun: 010}", `010 is octal to some YAML readers`},
		{"restarts: {maxPerRun: 1.5}", `expected a whole number from 0 up, found "1.5"`},
		{"restarts: {maxPerRun: 99999999999999999999}", `expected a whole number`},
		{"revisions: {selector: {tier: web}}", `expected a selector such as tier=web,env!=test, found keys with values`},
		{"presets: [{name: kapp-controler}]", `did you mean "kapp-controller"?`},
		{"caBundles: [{secret: a/b}]", `caBundles[0]: the key "target" is required`},
		{"caBundles: [{target: crd/a}]", `needs a source of trust`},
		{"caBundles: [{target: pod/a, secret: a/b}]", `the kind "pod" is not one of apiservice,`},
		{"caBundles: [{target: crd/a, secret: tls}]", `"tls" is not of the form NAMESPACE/NAME`},
		{"caBundles: [{target: crd/a, secret: secret/tls}]", `"secret/tls" has a kind where the namespace belongs`},
		{"apis: [{apiService: a, workload: deployment.apps/b}]", `is not of the form NAMESPACE/KIND/NAME`},
		{window("0 0 30 2 *"), `names a date that never comes`},
		{window("0 0 * * 7"), `write Sunday as 0 or SUN`},
		{window("TZ=UTC"), `cannot name a time zone`},
		{"audit: true\n---\naudit: false", `line 3: a second document begins`},
		{"compat:\n\twave: true", `line 2 is indented with a tab`},
		{"```yaml\naudit: true\n```", `line 1 has a Markdown fence`},
		{"kind:\u00a0Config\naudit: true", `line 1 has a no-break space`},
		{"{\n  // why\n  \"audit\": true\n}", `line 2 has a comment that neither YAML nor JSON knows`},
		{
			"caBundles:\n- target: crd/a\n  secret: a/b\n  ca: a/b",
			`line 4: caBundles[0].ca: "a/b" is not of the form NAMESPACE/KIND/NAME`,
		},
		{"caBundles: [{target: crd/a, ca: a/deploy/b}]", `is not one of secret, configmap`},
		{"caBundles: [{target: crd/a, ca: a/cm/b, servedBy: a/ds/b}]", `ca: cannot stand beside servedBy`},
		{"caBundles: [{target: crd/a, ca: a/cm/b, restartStale: true}]", `restartStale: needs a secret`},
		{"webhooks:\n- target: apiservice/v1.a.io", `line 2: webhooks[0].target: an APIService is no webhook`},
		{
			probe("resource: pods, object: " + pod + ", expect: refused"),
			`line 3: webhooks[0].probe.expect: "refused" is not one of allowed, denied, mutated`,
		},
		{probe("resource: pods, object: " + pod + ", expect: mutated"), `needs a mutatingwebhookconfiguration`},
		{probe("resource: pods, object: " + pod + ", changes: spec"), `changes: needs expect: mutated`},
		{probe("resource: ../pods, object: " + pod), `"../pods" is not a plural name`},
		{probe("resource: pods"), `the key "object" is required`},
		{probe("resource: pods, object: pod.yaml"), `probe.object: expected keys with values`},
		{probe("resource: pods, object: {kind: Pod}"), `needs an apiVersion`},
		{probe("resource: pods, object: {apiVersion: v1, kind: Pod}"), `needs metadata.name`},
		{
			probe("resource: pods, object: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: ..}}"),
			`".." is not a namespace name`,
		},
		{probe("resource: pods, object: {spec: {x: .inf}}"), `probe.object.spec.x: ".inf" has no form in JSON`},
		{
			"namespaces: [kube-system]\nexcludeNamespaces: [kube-*]",
			`line 2: excludeNamespaces: it leaves none of those under namespaces`,
		},
		{"excludeNamespaces: ['^kube-.*']", `excludeNamespaces[0]: "^kube-.*" matches no namespace`},
		{"namespaceSelector: ''", `namespaceSelector: the selector is blank`},
		{"namespaceSelector: {team: shop}", `namespaceSelector: expected a selector such as tier=web`},
		{"audit: *nowhere", `unknown anchor 'nowhere'`},
		{encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "audit: true"), `line 1 has a zero byte`},
		{encode(t, charmap.Windows1252, "audit: true\n# Grüße"), `line 2: it is neither UTF-8 nor UTF-16`},
	} {
		_, err := Parse("f", []byte(test.text))
		if assert.ErrorContains(t, err, test.want, test.text) {
			assert.NotContains(t, err.Error(), "\n", "one mistake gives one error")
		}
	}
}

// endless would hang a reader that has no limit.
type endless struct{}

func (endless) Read(into []byte) (int, error) { return copy(into, strings.Repeat("#", len(into))), nil }

func TestHugeFilesAreRefused(t *testing.T) {
	parse(t, "{} "+strings.Repeat("#", MaxSize-len("{} ")))
	_, err := Read("f", endless{})
	assert.EqualError(t, err, "f: it is larger than 4 MiB")

	many := func(item string) string { return strings.Repeat(", "+item, 1000) }
	merges := "caBundles:\n- &m0 {target: crd/a, secret: a/b}\n"
	for i := range 14 {
		merges += fmt.Sprintf("- &m%d {<<: [*m%d%s]}\n", i+1, i, strings.Repeat(fmt.Sprintf(", *m%d", i), 9))
	}
	for _, text := range []string{
		"sidecars: [&s {workload: a/ds/b, container: c, expect: [&p {exec: [&x x" +
			many("*x") + "]}" + many("*p") + "]}" + many("*s") + "]",
		"restarts: &self {<<: *self}",
		"webhooks: [{target: crd/a, probe: {resource: a, object: &self {spec: *self}}}]",
		merges,
	} {
		_, err := Parse("f", []byte(text))
		assert.ErrorContains(t, err, "does an alias repeat itself?")
	}
}

func TestPresetNamedTwiceExpandsOnce(t *testing.T) {
	flag, err := ParsePreset("kapp-controller:kapp-controller")
	require.NoError(t, err)
	config, err := parse(t, "presets: [{name: kapp-controller}]").Expand(flag)
	require.NoError(t, err)
	assert.Len(t, config.Sidecars, 1)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		full, "{}", `{"audit": false}`, "a: &a [*a]", "restarts: &r {<<: [*r]}", "\xff\xfea\x00",
		"presets: [{name: kapp-controller, namespace: 1}]",
	} {
		f.Add([]byte(seed))
	}
	lineBreak := regexp.MustCompile("[\r\n\u0085\u2028\u2029]")
	f.Fuzz(func(t *testing.T, data []byte) {
		config, err := Parse("f", data)
		if faulty := new(Error); errors.As(err, &faulty) {
			text, err := toUTF8(data)
			require.NoError(t, err)
			for _, fault := range faulty.Faults {
				require.Positive(t, fault.Line)
				require.LessOrEqual(t, fault.Line, len(lineBreak.FindAll(text, -1))+2)
			}
		}
		if err != nil {
			return
		}
		// What is accepted must be usable.
		config, err = config.Expand()
		require.NoError(t, err)
		for _, check := range config.Checks(Invocation{}) {
			check.Needs(config.Scope(nil))
		}
	})
}

func FuzzReferences(f *testing.F) {
	for _, seed := range []string{"CRDs/a.b", "a/deployment.apps/b", "shop/tls", "cm/a", " secret/a ", "a//b", "a/../b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		roundTrip[conf.HolderRef](t, text)
		roundTrip[conf.SecretRef](t, text)
		roundTrip[conf.WorkloadRef](t, text)
		roundTrip[conf.CARef](t, text)
		roundTrip[conf.SourceRef](t, text)
	})
}

// safeInURL holds for references, whose parts become segments of a request's path.
var safeInURL = regexp.MustCompile(`^[a-z0-9][-.a-z0-9]*(/[a-z0-9][-.a-z0-9]*){1,2}$`)

func roundTrip[Ref fmt.Stringer, P interface {
	*Ref
	UnmarshalText([]byte) error
}](t *testing.T, text string) {
	var first, second Ref
	if P(&first).UnmarshalText([]byte(text)) != nil {
		require.Zero(t, first)
		return
	}
	require.Regexp(t, safeInURL, first.String())
	require.NoError(t, P(&second).UnmarshalText([]byte(first.String())))
	require.Equal(t, first, second)
}

func TestAnEmptyFileIsRefused(t *testing.T) {
	for _, text := range []string{"", "\n", "\ufeff", "# nothing yet\r\n", "---\n", "null", "~", "\xff\xfe"} {
		_, err := Parse("f", []byte(text))
		assert.ErrorContains(t, err, "f: it is empty", "%q", text)
	}
}
