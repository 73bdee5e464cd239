package revision

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/checks"
)

func TestPodUses(t *testing.T) {
	const mounted = "containers: [{name: app, volumeMounts: [{name: v}]}]\n"
	for spec, want := range map[string]string{
		"containers: [{name: app, env: [{name: X, value: x}, " +
			"{name: Y, valueFrom: {secretKeyRef: {name: s, key: k}}}]}]": "app Secret s k",
		"containers: [{name: app, env: [{name: Y, valueFrom: {configMapKeyRef: {name: c, key: k}}}]}]": "app ConfigMap c k",
		"initContainers: [{name: init, envFrom: [{secretRef: {name: s}}, " +
			"{configMapRef: {name: c}}]}]": "init Secret s *, init ConfigMap c *",

		mounted + "volumes: [{name: v, secret: {secretName: s}}]":                          "app Secret s *",
		mounted + "volumes: [{name: v, configMap: {name: c, items: [{key: k, path: p}]}}]": "app ConfigMap c k",
		mounted + "volumes: [{name: v, projected: {sources: [{secret: {name: s}}, " +
			"{configMap: {name: c}}]}}]": "app Secret s *, app ConfigMap c *",
		mounted + "volumes: [{name: v, projected: {sources: [{configMap: {name: kube-root-ca.crt}}]}}]":     "",
		mounted + "volumes: [{name: unmounted, secret: {secretName: s}}]\nimagePullSecrets: [{name: pull}]": "",

		"containers: [{name: app, volumeMounts: [{name: v, subPath: k}]}]\n" +
			"volumes: [{name: v, secret: {secretName: s}}]": "app Secret s k",
		"containers: [{name: app, volumeMounts: [{name: v, subPath: d}]}]\n" +
			"volumes: [{name: v, secret: {secretName: s, items: [{key: in, path: d/f}, " +
			"{key: out, path: dd}]}}]": "app Secret s in",
	} {
		var template corev1.PodTemplateSpec
		require.NoError(t, yaml.UnmarshalStrict([]byte(spec), &template.Spec))
		var got []string
		for _, u := range usesInPod("shop", &template.Spec) {
			got = append(got, strings.Join([]string{u.container, string(u.source.Kind), u.source.Name, u.key}, " "))
		}
		assert.Equal(t, want, strings.Join(got, ", "), spec)
	}
}

func TestLabelKeysAreValidAndDistinct(t *testing.T) {
	random, owners := rand.New(rand.NewPCG(1, 0)), map[string]checks.Object{}
	for range 20000 {
		// Long names differ only at their ends, and many lie about the limit.
		name := strings.Repeat([]string{"a", "a.", "a-"}[random.IntN(3)], 240)[:[]int{1, 50, 52, 54, 56, 240}[random.IntN(6)]]
		for range 1 + random.IntN(4) {
			name += string("ab01"[random.IntN(4)])
		}
		source := checks.Object{Kind: sourceKinds[random.IntN(2)], Name: name}
		key := LabelKey(source)
		require.Empty(t, validation.IsQualifiedName(key), name)
		if owner, taken := owners[key]; taken {
			require.Equal(t, owner, source, key)
		}
		owners[key] = source
	}
}

// A key that changed between releases would leave the old label on every template.
func TestLabelKeysAreStable(t *testing.T) {
	assert.Equal(t, "revision.driftmend.io/secret-db", LabelKey(db))
	assert.Equal(t, "revision.driftmend.io/configmap-"+strings.Repeat("a", 40)+"_0f2eca82f2b5",
		LabelKey(checks.Object{Kind: checks.ConfigMap, Name: strings.Repeat("a", 60)}))
}
