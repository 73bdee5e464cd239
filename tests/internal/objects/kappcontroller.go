package objects

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
)

// The names that the real kapp-controller has.
const (
	KappName              = "kapp-controller" // of the Deployment and its main container
	KappSidecar           = "kapp-controller-sidecarexec"
	KappService           = "packaging-api"
	KappAPIService        = "v1alpha1.data.packaging.carvel.dev"
	KappConfig            = "kapp-controller-config" // of the Secret and the ConfigMap
	KappCAFile            = "/etc/pki/tls/certs/ca-bundle.crt"
	KappVersionAnnotation = "kapp-controller.carvel.dev/version" // on the Deployment alone
)

// KappReleaseFile lets a late sidecar listen once it exists in the pod.
const KappReleaseFile = "/shared/listen"

// KappOptions varies the stand-in for kapp-controller.
type KappOptions struct {
	// APIService is the name of its APIService. Empty makes up a unique one.
	APIService string
	// LateSidecar makes the sidecar miss the first push: it listens only once
	// KappReleaseFile exists.
	LateSidecar bool
	// OverwriteOnExit makes a terminating pod write its own caBundle again, and
	// live through its grace period.
	OverwriteOnExit bool
	// Tweaks apply last. Those for a container change the sidecar.
	Tweaks []Tweak
}

// KappController is the fixture's controller and sidecar, installed the way
// that kapp-controller is.
type KappController struct {
	Deployment *appsv1.Deployment
	Service    *corev1.Service
	APIService *apiregistrationv1.APIService
	RBAC       []Object
}

// NewKappController builds the stand-in for a namespace.
func NewKappController(namespace string, options KappOptions) *KappController {
	const serviceAccount, version = "kapp-controller-sa", "v0.53.0"
	service := ServiceRef{Namespace: namespace, Name: KappService}
	k := &KappController{Service: Service(KappService), APIService: APIService(service, nil)}
	if options.APIService != "" {
		k.APIService = NamedAPIService(options.APIService, service, nil)
	}
	k.Service.Spec.Selector = selector(KappName).MatchLabels
	k.Service.Spec.Ports = []corev1.ServicePort{
		{Name: "main", Port: servicePort, TargetPort: intstr.FromString("api")},
		{Name: "metrics", Port: 8080, TargetPort: intstr.FromString("metrics")},
	}
	k.RBAC = Grant(namespace, serviceAccount,
		rbacv1.PolicyRule{
			APIGroups:     []string{""},
			Resources:     []string{"secrets", "configmaps"},
			ResourceNames: []string{KappConfig},
			Verbs:         []string{"get"},
		},
		rbacv1.PolicyRule{
			APIGroups:     []string{apiregistrationv1.GroupName},
			Resources:     []string{"apiservices"},
			ResourceNames: []string{k.APIService.Name},
			Verbs:         []string{"get", "patch"},
		})
	k.Deployment = Deployment(KappName, append([]Tweak{
		RunAs(serviceAccount),
		Annotated(KappVersionAnnotation, version),
		kappContainers(service, k.APIService.Name, options),
	}, options.Tweaks...)...)
	return k
}

// Objects returns everything to create, in order.
func (k *KappController) Objects() []Object {
	return slices.Concat(k.RBAC, []Object{k.Service, k.APIService, k.Deployment})
}

func kappContainers(service ServiceRef, apiService string, options KappOptions) Tweak {
	return func(w *Workload) {
		controller := Container(KappName, "controller", "-self-sign="+service.DNSNames()[0], "-apiservice="+apiService)
		controller.Ports = []corev1.ContainerPort{
			{Name: "api", ContainerPort: backend.Port}, {Name: "metrics", ContainerPort: 8080},
		}
		sidecar := Container(KappSidecar, "sidecar")
		if options.LateSidecar {
			controller.Args = append(controller.Args, "-wait-for-sidecar=false")
			sidecar.Args = append(sidecar.Args, "-listen-after-file="+KappReleaseFile)
		}
		if options.OverwriteOnExit {
			controller.Args = append(controller.Args, "-publish-on-exit")
			// The real one has no probe. This one orders the race: the new pod
			// has written its bundle by the time that the old one is told to stop.
			controller.ReadinessProbe = listening()
		}
		shared := []corev1.VolumeMount{{Name: "shared", MountPath: "/shared"}}
		controller.VolumeMounts, sidecar.VolumeMounts = shared, shared
		w.Template.Spec.Containers = []corev1.Container{controller, sidecar}
		w.Template.Spec.Volumes = []corev1.Volume{
			{Name: "shared", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		}
	}
}
