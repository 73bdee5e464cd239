package starter

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/prose"
)

// RunningReloader is what the flags of one Reloader come to in a config.
type RunningReloader struct {
	checks.Object
	Namespaces, Exclude []string
	Selector            string
	AutoAll             bool
	// rollouts and classes are set if it restarts Argo Rollouts, and follows the CSI driver.
	rollouts, classes bool
	// gaps names the flags that have no equivalent.
	gaps []string
}

// withoutEffect holds the flags that do not change which workloads are restarted, or only leave out Jobs, which
// driftmend never starts. A source that appears, or changes while driftmend is down, always counts.
var withoutEffect = []string{
	"log-format", "log-level", "enable-pprof", "pprof-addr", "enable-ha", "reload-strategy",
	"ignored-workload-types", "reload-on-create", "sync-after-restart", "pause-deployment-time-annotation",
}

// noEquivalent says what to do about a flag that a config cannot express.
var noEquivalent = map[string]string{
	"resources-to-ignore": "driftmend follows both kinds; annotate a source driftmend.io/ignore=true to leave it out",
	"resource-label-selector": "driftmend follows sources whatever their labels; " +
		"annotate the others driftmend.io/ignore=true",
	"webhook-url":      "Reloader restarts nothing under it, and driftmend would",
	"reload-on-delete": "driftmend restarts nothing onto a missing source, unless that is optional",
}

// asReloader reads the flags of a workload that runs Reloader's image.
func asReloader(w *apps.Workload) (r RunningReloader, is bool) {
	containers := w.Template.Spec().Containers
	i := slices.IndexFunc(containers, func(c corev1.Container) bool {
		repository, _, _ := strings.Cut(path.Base(c.Image), ":")
		// Its chart sets this variable, whatever a mirror calls the image.
		isOfChart := func(variable corev1.EnvVar) bool { return variable.Name == "RELOADER_DEPLOYMENT_NAME" }
		return strings.TrimSuffix(repository, "@sha256") == "reloader" || slices.ContainsFunc(c.Env, isOfChart)
	})
	if i < 0 || w.Kind != checks.Deployment {
		return r, false
	}
	r.Object = w.Object
	args := slices.Concat(containers[i].Command, containers[i].Args)
	for n, arg := range args {
		flag, isFlag := strings.CutPrefix(arg, "--")
		name, value, inline := strings.Cut(flag, "=")
		if !inline && n+1 < len(args) && !strings.HasPrefix(args[n+1], "-") {
			value = args[n+1]
		}
		if isFlag {
			r.take(name, value)
		}
	}
	for _, variable := range containers[i].Env {
		if variable.Name == "ALERT_ON_RELOAD" {
			r.gaps = append(r.gaps, "ALERT_ON_RELOAD: add an entry under notify, with the status fixed")
		}
		if variable.Name == "KUBERNETES_NAMESPACE" && len(r.Namespaces) == 0 &&
			variable != (corev1.EnvVar{Name: variable.Name}) {
			// The chart takes it from the pod's own namespace.
			r.Namespaces = []string{cmp.Or(variable.Value, w.Namespace)}
		}
	}
	if len(r.Namespaces) > 0 {
		// Reloader heeds these two only when it watches the whole cluster.
		r.Exclude, r.Selector = nil, ""
	}
	return r, true
}

func (r *RunningReloader) take(name, value string) {
	isOn, notBool := strconv.ParseBool(cmp.Or(value, "true"))
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' || r == '"' })
	isInvalid := func(namespace string) bool { return conf.ValidateNamespace(namespace) != nil }
	switch {
	case slices.Contains(withoutEffect, name), notBool == nil && !isOn && noEquivalent[name] != "":
	case name == "auto-reload-all":
		r.AutoAll = isOn
	case name == "is-Argo-Rollouts":
		r.rollouts = isOn
	case name == "enable-csi-integration":
		r.classes = isOn
	case name == "namespaces" && !slices.ContainsFunc(items, isInvalid):
		r.Namespaces = append(r.Namespaces, items...)
	case name == "namespaces-to-ignore" && !slices.ContainsFunc(items, isInvalid):
		r.Exclude = append(r.Exclude, items...)
	case name == "namespace-selector" && isSelector(asSelector(items)):
		r.Selector = strings.TrimPrefix(r.Selector+","+asSelector(items), ",")
	case strings.HasSuffix(name, "-annotation"):
		r.gaps = append(r.gaps, "--"+name+": driftmend reads only the default annotation; rename it where it is used")
	default:
		// The value is left out, since it may be a URL with a token.
		r.gaps = append(r.gaps, "--"+name+": "+cmp.Or(noEquivalent[name],
			"driftmend has no equivalent, or cannot read its value"))
	}
}

func (r RunningReloader) watches(namespace string) bool {
	return (len(r.Namespaces) == 0 || slices.Contains(r.Namespaces, namespace)) && !slices.Contains(r.Exclude, namespace)
}

// asSelector respells Reloader's key:value and key:*.
func asSelector(items []string) string {
	return strings.NewReplacer(":*", "", "=*", "", ":", "=").Replace(strings.Join(items, ","))
}

func isSelector(text string) bool {
	_, err := labels.Parse(text)
	return err == nil
}

// takeOverFromReloader narrows the config as the running Reloader is narrowed, and says where that cannot be done.
func (s *Survey) takeOverFromReloader(running []RunningReloader, workloads []workload) {
	var namespaces []string
	for _, r := range running {
		if len(running) > 1 && (len(r.Exclude) > 0 || r.Selector != "" || r.AutoAll) {
			r.gaps = append(r.gaps, "--namespaces-to-ignore, --namespace-selector and --auto-reload-all: "+
				"several Reloaders run, so give each an installation with its own config")
		}
		for _, w := range workloads {
			switch {
			case !r.watches(w.Namespace):
			case w.Kind == checks.ArgoRollout && (w.usesReloader || r.AutoAll) && !r.rollouts:
				r.gaps = append(r.gaps, "it lacks --is-Argo-Rollouts, and driftmend would restart "+w.String())
			case (w.reloadsClasses || r.AutoAll && w.mountsClasses) && !r.classes:
				r.gaps = append(r.gaps, "it lacks --enable-csi-integration, and driftmend would restart "+w.String()+
					" when its SecretProviderClass is rotated")
			}
		}
		for _, gap := range r.gaps {
			s.NotCarriedOver = append(s.NotCarriedOver, r.String()+": "+gap)
		}
		namespaces = append(namespaces, r.Namespaces...)
	}
	if len(running) == 1 {
		s.Running = running[0]
		s.Reloader = slices.DeleteFunc(s.Reloader, func(w checks.Object) bool { return !s.Running.watches(w.Namespace) })
	}
	watchesAll := func(r RunningReloader) bool { return len(r.Namespaces) == 0 }
	switch left := sets.New(s.Namespaces...).Difference(sets.New(namespaces...)); {
	case len(running) == 0 || slices.ContainsFunc(running, watchesAll):
	case len(s.Namespaces) == 0:
		s.Namespaces, s.NamespacesOfReloader = sets.List(sets.New(namespaces...)), true
	case left.Len() > 0:
		s.NotCarriedOver = append(s.NotCarriedOver,
			"Reloader does not watch "+prose.List(sets.List(left))+", and driftmend would")
	}
}
