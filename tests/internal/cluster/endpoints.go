package cluster

import (
	"context"
	"log"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	apply "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
)

// mirrorEndpointSlices gives each EndpointSlice that a test writes an Endpoints object for its
// Service. Before Kubernetes 1.34, the API server finds the backends of webhooks and APIs only by those.
func (c *Cluster) mirrorEndpointSlices(ctx context.Context) error {
	client, err := kubernetes.NewForConfig(c.ConfigFor(component("endpoints-mirror")))
	if err != nil {
		return err
	}
	server, err := client.Discovery().ServerVersion()
	if err != nil || version.MustParse(server.GitVersion).AtLeast(version.MajorMinor(1, 34)) {
		return err
	}
	mirror := func(object any) {
		slice := object.(*discoveryv1.EndpointSlice)
		if slice.Namespace == metav1.NamespaceDefault {
			// The API server keeps both objects of its own Service.
			return
		}
		options := metav1.ApplyOptions{FieldManager: "endpoints-mirror", Force: true}
		if _, err := client.CoreV1().Endpoints(slice.Namespace).Apply(ctx, endpointsOf(slice), options); err != nil {
			log.Printf("EndpointSlice %s/%s was not mirrored: %v", slice.Namespace, slice.Name, err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client.DiscoveryV1().RESTClient(),
			"endpointslices", metav1.NamespaceAll,
			func(options *metav1.ListOptions) { options.LabelSelector = "!" + discoveryv1.LabelManagedBy }),
		ObjectType: &discoveryv1.EndpointSlice{},
		Handler:    cache.ResourceEventHandlerFuncs{AddFunc: mirror, UpdateFunc: func(_, object any) { mirror(object) }},
	})
	go informer.RunWithContext(ctx)
	return nil
}

//nolint:staticcheck // Kubernetes 1.33 deprecates Endpoints, and still routes by them.
func endpointsOf(slice *discoveryv1.EndpointSlice) *apply.EndpointsApplyConfiguration {
	// Without the label, Kubernetes would mirror it back into a second slice.
	endpoints := apply.Endpoints(slice.Labels[discoveryv1.LabelServiceName], slice.Namespace).
		WithLabels(map[string]string{discoveryv1.LabelSkipMirror: "true"})
	subset := apply.EndpointSubset()
	for _, port := range slice.Ports {
		subset.WithPorts(apply.EndpointPort().WithName(*port.Name).WithPort(*port.Port).WithProtocol(corev1.ProtocolTCP))
	}
	for _, endpoint := range slice.Endpoints {
		if ready := endpoint.Conditions.Ready; ready == nil || *ready {
			subset.WithAddresses(apply.EndpointAddress().WithIP(endpoint.Addresses[0]))
		}
	}
	if len(subset.Addresses) > 0 {
		endpoints.WithSubsets(subset)
	}
	return endpoints
}
