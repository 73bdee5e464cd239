package holder

import (
	"regexp"
	"slices"
	"time"
)

// The annotations with which a holder asks cert-manager for its bundle.
const (
	InjectFromCertificate = "cert-manager.io/inject-ca-from"
	InjectFromSecret      = "cert-manager.io/inject-ca-from-secret" //nolint:gosec // An annotation's name.
)

// Writer is a controller that keeps a caBundle by itself. A second writer would
// fight it, or pin a certificate that it is about to replace.
type Writer struct {
	Name string
	// Advice says what to look at when its bundle is wrong.
	Advice string
	// RenewsWithin is how little time its certificates have left when it renews
	// them, where that is later than our own notice would come.
	RenewsWithin time.Duration
}

const day = 24 * time.Hour

// injectors mark the holders that they fill. They come first, since most add-ons
// can be told to leave their bundle to one of them.
var injectors = []struct {
	Writer
	annotations, labels []string
}{
	{
		Writer:      Writer{Name: "cert-manager", Advice: "cert-manager's cainjector writes this bundle: see that it runs, and that the Certificate or Secret in the annotation is ready"},
		annotations: []string{InjectFromCertificate, InjectFromSecret, "cert-manager.io/inject-apiserver-ca"},
	},
	{
		Writer:      Writer{"OpenShift", "OpenShift's service-ca operator writes this bundle: look at the pods in openshift-service-ca", time.Hour},
		annotations: []string{"service.beta.openshift.io/inject-cabundle", "service.alpha.openshift.io/inject-cabundle"},
	},
	{
		Writer: Writer{"OLM", "Operator Lifecycle Manager writes this bundle: look at the ClusterServiceVersion in its label olm.owner", day},
		labels: []string{"olm.owner"},
	},
}

// addOns write their own bundle. Each pattern matches the name of a webhook or of
// its holder, in the part that is the same under any release name. Add-ons whose
// bundle Helm or a hook Job writes once are left out: nothing keeps theirs.
var addOns = []struct {
	name, workload string
	names          *regexp.Regexp
	renewsWithin   time.Duration
}{
	{"Kyverno", "its admission or cleanup controller", regexp.MustCompile(`\.kyverno\.svc|^kyverno-.*-webhook-cfg$`), 15 * day},
	{"Longhorn", "the DaemonSet longhorn-manager", regexp.MustCompile(`\.longhorn\.io$`), 0},
	{"Istio", "istiod", regexp.MustCompile(`(^|\.)(sidecar-injector|validation)\.istio\.io$`), 0},
	{"Gatekeeper", "its controller manager", regexp.MustCompile(`\.gatekeeper\.sh$`), 0},
	{"KEDA", "keda-operator", regexp.MustCompile(`^keda-admission$|^vscaledobject\.kb\.io$|^v1beta1\.external\.metrics\.k8s\.io@keda-`), 0},
	{"MetalLB", "its controller", regexp.MustCompile(`\.metallb\.io$`), 0},
	{"external-secrets", "its cert-controller", regexp.MustCompile(`\.external-secrets\.io$`), 0},
	{"Knative", "its webhook", regexp.MustCompile(`\.knative\.dev$`), 0},
	{"Tekton", "its webhook", regexp.MustCompile(`\.tekton\.dev$`), 0},
	{"CloudNativePG", "its operator", regexp.MustCompile(`\.cnpg\.io$`), 7 * day},
	{"Vault's injector", "the injector", regexp.MustCompile(`^vault\.hashicorp\.com$`), 0},
}

func writerOf(h Holder, labels map[string]string) *Writer {
	for _, injector := range injectors {
		if hasKey(h.Annotations, injector.annotations) || hasKey(labels, injector.labels) {
			return &injector.Writer
		}
	}
	names := []string{h.Name}
	for _, e := range h.Entries {
		// Several add-ons can serve one aggregated API, and only the Service tells which does.
		if names = append(names, e.Part); e.API != nil {
			names = append(names, h.Name+"@"+e.Service.Name)
		}
	}
	for _, addOn := range addOns {
		if slices.ContainsFunc(names, addOn.names.MatchString) {
			return &Writer{addOn.name, addOn.name + " writes this bundle itself: read the log of " + addOn.workload + ", and restart it to have the bundle written again", addOn.renewsWithin}
		}
	}
	return nil
}

func hasKey(values map[string]string, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return values[key] != "" && values[key] != "false" })
}
