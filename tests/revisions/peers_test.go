//go:build peers

package revisions

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var (
	reloaderProgram = flag.String("reloader", "reloader", "Reloader's `program`, on PATH or as an absolute path")
	waveProgram     = flag.String("wave", "wave", "Wave's `program`, likewise")
	peerSeed        = flag.Uint64("peer-seed", 1, "the seed of the generated workloads")
)

// sourceAnnotations has the names of the sources. Each is both a Secret and a ConfigMap.
var sourceAnnotations = map[string]map[string]string{
	"db-main": nil, "matched": {"reloader.stakater.com/match": "true"},
	"ignored": {"reloader.stakater.com/ignore": "true"},
}

// generated is a Deployment, and how it refers to each source, by KIND/NAME.
type generated struct {
	name   string
	tweaks []objects.Tweak
	forms  map[string]string
	told   []string
}

// refer has a workload refer to a source in one of the forms.
func refer(form, kind, name string) objects.Tweak {
	reference, isSecret := corev1.LocalObjectReference{Name: name}, kind == "secret"
	volume := corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: reference}}
	projected := corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: reference}}
	key := corev1.EnvVarSource{ConfigMapKeyRef: &corev1.ConfigMapKeySelector{LocalObjectReference: reference, Key: "K"}}
	all := objects.EnvFromConfigMap(name)
	if isSecret {
		volume = corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
		projected = corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: reference}}
		key = corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: reference, Key: "K"}}
		all = objects.EnvFromSecret(name)
	}
	id := kind + "-" + name
	return func(w *objects.Workload) {
		spec, variable := &w.Template.Spec, corev1.EnvVar{Name: id, ValueFrom: &key}
		switch form {
		case "envFrom":
			all(w)
		case "env":
			spec.Containers[0].Env = append(spec.Containers[0].Env, variable)
		case "init":
			container := objects.Container(id)
			container.Env = []corev1.EnvVar{variable}
			spec.InitContainers = append(spec.InitContainers, container)
		case "volume":
			objects.Mount(volume, "/"+id)(w)
		case "projected":
			sources := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{projected}}
			objects.Mount(corev1.VolumeSource{Projected: sources}, "/"+id)(w)
		case "unmounted":
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: id, VolumeSource: volume})
		}
	}
}

func eachSource(do func(kind, name string)) {
	for _, kind := range []string{"secret", "configmap"} {
		for _, name := range slices.Sorted(maps.Keys(sourceAnnotations)) {
			do(kind, name)
		}
	}
}

// generate gives each workload up to three of the annotations, each as KEY=VALUE.
func generate(annotations []string) (all []generated) {
	random := rand.New(rand.NewPCG(*peerSeed, 0))
	forms := []string{"", "", "", "envFrom", "env", "init", "volume", "projected", "unmounted"}
	for i := range 60 {
		g := generated{name: fmt.Sprintf("w%02d", i), forms: map[string]string{}}
		eachSource(func(kind, name string) {
			form := forms[random.IntN(len(forms))]
			g.forms[kind+"/"+name], g.tweaks = form, append(g.tweaks, refer(form, kind, name))
		})
		for range 1 + random.IntN(3) {
			annotation, onTemplate := annotations[random.IntN(len(annotations))], random.IntN(4) == 0
			key, value, _ := strings.Cut(annotation, "=")
			g.told = append(g.told, fmt.Sprintf("%s (on the template: %t)", annotation, onTemplate))
			g.tweaks = append(g.tweaks, func(w *objects.Workload) {
				if onTemplate {
					metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, key, value)
				} else {
					metav1.SetMetaDataAnnotation(&w.Meta, key, value)
				}
			})
		}
		all = append(all, g)
	}
	return all
}

// side is the generated workloads in a namespace that one tool serves.
type side struct {
	*scenario.Scenario
	t *testing.T
}

func newSide(t *testing.T, workloads []generated, more ...objects.Tweak) side {
	s := side{scenario.New(t), t}
	eachSource(func(kind, name string) { s.write(kind, name, "first") })
	for _, g := range workloads {
		s.Create(objects.Deployment(g.name, slices.Concat(g.tweaks, more)...))
	}
	return s
}

func (s side) write(kind, name, value string) {
	var source objects.Object = objects.Secret(name, objects.Data{"K": value})
	if kind == "configmap" {
		source = objects.ConfigMap(name, objects.Data{"K": value})
	}
	source.SetAnnotations(sourceAnnotations[name])
	s.Apply(source)
}

func (s side) deployments() []appsv1.Deployment {
	list, err := s.Cluster.Kube.AppsV1().Deployments(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	return list.Items
}

// templatesAtRest waits until no template has changed for three seconds.
func (s side) templatesAtRest() (templates map[string]string) {
	for calm := 0; calm < 3; calm++ {
		s.NextSecond()
		now := map[string]string{}
		for _, deployment := range s.deployments() {
			now[deployment.Name] = deployment.Spec.Template.String()
		}
		if !maps.Equal(now, templates) {
			templates, calm = now, 0
		}
	}
	return templates
}

// compareWithPeer changes every source under both tools. isMeant says which differences need no finding.
func compareWithPeer(
	t *testing.T, annotations []string, compat string, command func(namespace string) []string,
	isMeant func(form string, byPeer bool) bool,
) {
	workloads := generate(annotations)
	theirs, ours := newSide(t, workloads, objects.Replicas(0)), newSide(t, workloads, objects.Hollow())
	words := command(theirs.Namespace)
	peer := theirs.Command(words[0], words[1:]...)
	require.NoError(t, peer.Start())
	t.Cleanup(func() { _ = peer.Wait() }) // The test's context has killed it.
	for _, deployment := range ours.deployments() {
		ours.WaitRolledOut(&deployment)
	}
	config := ours.Config("audit: false\ncompat: {%s}\n"+
		"restarts: {settle: 0s, canary: false, maxConcurrent: 0, maxPerRun: 0}", compat)
	ours.Run(config, "fix").Exits(0).RepairsNothing()
	// init lists what is NotCarriedOver as "Deployment NAMESPACE/NAME: WHY".
	starter := ours.Run("", "init", "-n", ours.Namespace).Exits(0).Stdout

	before, tally := theirs.templatesAtRest(), map[string]int{}
	eachSource(func(kind, name string) {
		theirs.write(kind, name, "second")
		ours.write(kind, name, "second")
		landed := ours.Run(config, "fix").Exits(0).Landed()
		after := theirs.templatesAtRest()
		for _, g := range workloads {
			byPeer, byUs := after[g.name] != before[g.name], len(landed.To("deployments", g.name)) > 0
			switch form := g.forms[kind+"/"+name]; {
			case byPeer == byUs:
				tally[fmt.Sprint("both restart: ", byUs)]++
			case isMeant(form, byPeer):
				tally["meant"]++
			case byPeer && strings.Contains(starter, "/"+g.name+": "):
				tally["NotCarriedOver"]++
			default:
				t.Errorf("%s/%s, used as %q: the peer restarts: %t, driftmend: %t, under %q", kind, name, form, byPeer, byUs,
					g.told)
			}
		}
		before = after
	})
	t.Log(tally)
	assert.Positive(t, tally["both restart: true"])
}

// No process can have read a volume that nothing mounts.
func isUnmounted(form string, byPeer bool) bool { return byPeer && form == "unmounted" }

func TestRealReloaderRestartsTheSameWorkloads(t *testing.T) {
	annotations := []string{
		"reloader.stakater.com/auto=true", "reloader.stakater.com/auto=false", "reloader.stakater.com/auto=True",
		"reloader.stakater.com/search=true",
		"secret.reloader.stakater.com/auto=true", "configmap.reloader.stakater.com/auto=true",
		"secret.reloader.stakater.com/reload=db-main", "configmap.reloader.stakater.com/reload=matched, ignored",
		"secret.reloader.stakater.com/reload=db-.*", "configmap.reloader.stakater.com/reload=.*ed",
		"secrets.exclude.reloader.stakater.com/reload=db-main,matched",
		"configmaps.exclude.reloader.stakater.com/reload=db-main",
	}
	for _, autoAll := range []bool{false, true} {
		t.Run(fmt.Sprint("auto-reload-all=", autoAll), func(t *testing.T) {
			compareWithPeer(t, annotations, fmt.Sprint("reloader: true, reloaderAutoAll: ", autoAll),
				func(namespace string) []string {
					return []string{*reloaderProgram, "--namespaces=" + namespace, fmt.Sprint("--auto-reload-all=", autoAll)}
				}, isUnmounted)
		})
	}
}

func TestRealWaveRestartsTheSameWorkloads(t *testing.T) {
	const optIn = "wave.pusher.com/update-on-config-change="
	annotations := []string{
		optIn + "true", optIn + "true", optIn + "true", optIn + "false", optIn + "True",
		"wave.pusher.com/extra-secrets=db-main", "wave.pusher.com/extra-configmaps=matched,ignored",
	}
	compareWithPeer(t, annotations, "wave: true", func(namespace string) []string {
		return []string{*waveProgram, "--namespaces=" + namespace, "--update-rate=Inf"}
	}, func(form string, byPeer bool) bool {
		// Wave overlooks the variables of init containers.
		return isUnmounted(form, byPeer) || !byPeer && form == "init"
	})
}
