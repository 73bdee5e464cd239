//go:build argocd || flux

package deploy

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// gitOpsApp has a Deployment, and a holder of each kind with the given caBundle.
// A later release changes a field beside each one that we repair.
func gitOpsApp(
	service objects.ServiceRef, caBundle []byte, release int32,
) (web *appsv1.Deployment, holders []objects.Object) {
	web = objects.Deployment("web", objects.EnvFromSecret("db"), optedIn)
	web.Spec.Template.Labels["release"] = fmt.Sprint(release)
	validating, mutating := objects.ValidatingWebhook(service, caBundle), objects.MutatingWebhook(service, "/", caBundle)
	validating.Webhooks[0].TimeoutSeconds, mutating.Webhooks[0].TimeoutSeconds = &release, &release
	mutating.Webhooks[0].Rules = nil // so that the pods can start
	api, crd := objects.APIService(service, caBundle), objects.ConvertingCRD(service, caBundle)
	api.Spec.VersionPriority = release
	crd.Spec.Conversion.Webhook.ClientConfig.Service.Path = new(fmt.Sprint("/convert/", release))
	return web, []objects.Object{validating, mutating, api, crd}
}
