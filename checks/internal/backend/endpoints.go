package backend

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// findEndpoints returns the endpoints that the API server may call, or why there is none.
// It calls unready with each name that belongs in Backend.Unready.
func findEndpoints(
	ctx context.Context, cluster checks.Cluster, s Service, unready func(name string),
) ([]checks.Endpoint, *Fault, error) {
	definition, err := checks.Get[corev1.Service](ctx, cluster, s.Object)
	switch {
	case apierrors.IsNotFound(err):
		return nil, &Fault{
			ReasonMissing, "its backend seems to be uninstalled: " + s.String() + " does not exist",
			"install the backend again, or delete what still points at it; driftmend deletes nothing",
		}, nil
	case err != nil:
		return nil, nil, err
	case definition.Spec.Type == corev1.ServiceTypeExternalName:
		return nil, nil, fmt.Errorf("%s is an ExternalName, which driftmend does not dial", s)
	}
	i := slices.IndexFunc(definition.Spec.Ports, func(port corev1.ServicePort) bool {
		return port.Port == s.Port && port.Protocol == corev1.ProtocolTCP
	})
	if i < 0 {
		return nil, portMissing(s, definition.Spec.Ports), nil
	}
	port := definition.Spec.Ports[i]

	var endpoints []checks.Endpoint
	readyElsewhere := false
	query := checks.Query{
		Kind: checks.EndpointSlice, Namespace: s.Namespace, Labels: discoveryv1.LabelServiceName + "=" + s.Name,
	}
	err = checks.List(ctx, cluster, query, func(slice *discoveryv1.EndpointSlice) {
		endpoints = append(endpoints, endpointsOf(slice, port.Name)...)
		for _, member := range slice.Endpoints {
			shutDown := ptr.Deref(member.Conditions.Terminating, false) && !ptr.Deref(member.Conditions.Serving, true)
			if len(member.Addresses) > 0 && !isReady(member) && !shutDown {
				unready(endpointOf(slice, member).String())
			}
		}
		readyElsewhere = readyElsewhere ||
			slice.AddressType != discoveryv1.AddressTypeFQDN && slices.ContainsFunc(slice.Endpoints, isReady)
	})
	switch {
	case err != nil:
		return nil, nil, err
	case len(endpoints) == 0 && readyElsewhere:
		return nil, &Fault{
			ReasonPortMissing,
			fmt.Sprintf("port %d of %s leads to the port %q, which none of its ready pods has",
				s.Port, s, port.TargetPort.String()),
			"set the Service's targetPort to the name or number of the container's TLS port",
		}, nil
	case len(endpoints) == 0:
		return nil, &Fault{
			ReasonNoEndpoints,
			"its backend has no ready endpoint",
			"look at the pods behind " + s.String() + ", and at its selector",
		}, nil
	}
	// A pod is in one slice per address family, and in two while it moves.
	slices.SortFunc(endpoints, func(a, b checks.Endpoint) int {
		return cmp.Or(cmp.Compare(a.String(), b.String()), cmp.Compare(a.Address, b.Address))
	})
	return slices.CompactFunc(endpoints, func(a, b checks.Endpoint) bool { return a.String() == b.String() }), nil, nil
}

func portMissing(s Service, ports []corev1.ServicePort) *Fault {
	var present []string
	for _, port := range ports {
		present = append(present, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	return &Fault{
		ReasonPortMissing,
		fmt.Sprintf("it calls port %d, and %s has no port %d/TCP; it has %s",
			s.Port, s, s.Port, cmp.Or(prose.List(present), "none")),
		fmt.Sprintf("set service.port beside the caBundle to the Service's TLS port, or give the Service port %d again",
			s.Port),
	}
}

func isReady(member discoveryv1.Endpoint) bool {
	return ptr.Deref(member.Conditions.Ready, true) && len(member.Addresses) > 0
}

func endpointsOf(slice *discoveryv1.EndpointSlice, portName string) (endpoints []checks.Endpoint) {
	i := slices.IndexFunc(slice.Ports, func(port discoveryv1.EndpointPort) bool {
		return ptr.Deref(port.Name, "") == portName && port.Port != nil
	})
	if i < 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
		return nil
	}
	for _, member := range slice.Endpoints {
		if !isReady(member) {
			continue
		}
		endpoint := endpointOf(slice, member)
		endpoint.Port = *slice.Ports[i].Port
		endpoints = append(endpoints, endpoint)
	}
	return endpoints
}

func endpointOf(slice *discoveryv1.EndpointSlice, member discoveryv1.Endpoint) checks.Endpoint {
	endpoint := checks.Endpoint{Address: member.Addresses[0]}
	if ref := member.TargetRef; ref != nil && checks.Kind(ref.Kind) == checks.Pod {
		endpoint.Pod = checks.Object{Kind: checks.Pod, Namespace: slice.Namespace, Name: ref.Name}
	}
	return endpoint
}
