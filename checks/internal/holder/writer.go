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
	// Renewal says how to have it make a new CA and certificate.
	Renewal string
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
		Writer: Writer{
			Name: "cert-manager",
			Advice: "cert-manager's cainjector writes this bundle: see that it runs, " +
				"and that the Certificate or Secret in the annotation is ready",
			Renewal: "have cert-manager issue them again with cmctl renew: " +
				"the CA's Certificate first, if that is at fault, and then the serving one; " +
				"see that cainjector runs, and restart the pods if they do not reload",
		},
		annotations: []string{InjectFromCertificate, InjectFromSecret, "cert-manager.io/inject-apiserver-ca"},
	},
	{
		Writer: Writer{
			"OpenShift", "OpenShift's service-ca operator writes this bundle: look at the pods in openshift-service-ca",
			"delete the serving Secret, which OpenShift then issues again, and restart the pods; " +
				"if the service CA itself has expired, rotate that first",
			time.Hour,
		},
		annotations: []string{"service.beta.openshift.io/inject-cabundle", "service.alpha.openshift.io/inject-cabundle"},
	},
	{
		Writer: Writer{
			"OLM", "Operator Lifecycle Manager writes this bundle: look at the ClusterServiceVersion in its label olm.owner",
			"delete the serving Secret, and Operator Lifecycle Manager issues a new CA and certificate", day,
		},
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
	{
		"Kyverno", "its admission or cleanup controller",
		regexp.MustCompile(`\.kyverno\.svc|^kyverno-.*-webhook-cfg$`), 15 * day,
	},
	{"Longhorn", "the DaemonSet longhorn-manager", regexp.MustCompile(`\.longhorn\.io$`), 0},
	{"Istio", "istiod", regexp.MustCompile(`(^|\.)(sidecar-injector|validation)\.istio\.io$`), 0},
	{"Gatekeeper", "its controller manager", regexp.MustCompile(`\.gatekeeper\.sh$`), 0},
	{
		"KEDA", "keda-operator",
		regexp.MustCompile(`^keda-admission$|^vscaledobject\.kb\.io$|^v1beta1\.external\.metrics\.k8s\.io@keda-`), 0,
	},
	{"MetalLB", "its controller", regexp.MustCompile(`\.metallb\.io$`), 0},
	{"external-secrets", "its cert-controller", regexp.MustCompile(`\.external-secrets\.io$`), 0},
	{"Knative", "its webhook", regexp.MustCompile(`\.knative\.dev$`), 0},
	{"Tekton", "its webhook", regexp.MustCompile(`\.tekton\.dev$`), 0},
	{"CloudNativePG", "its operator", regexp.MustCompile(`\.cnpg\.io$`), 7 * day},
	{"Elastic's operator", "elastic-operator", regexp.MustCompile(`\.k8s\.elastic\.co$`), day},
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
			return &Writer{
				Name: addOn.name, RenewsWithin: addOn.renewsWithin,
				Advice: addOn.name + " writes this bundle itself: read the log of " + addOn.workload +
					", and restart it to have the bundle written again",
				Renewal: "have " + addOn.name +
					" issue a new CA and certificate: delete the Secrets in which it keeps them, and restart " + addOn.workload,
			}
		}
	}
	return nil
}

func hasKey(values map[string]string, keys []string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return values[key] != "" && values[key] != "false" })
}
