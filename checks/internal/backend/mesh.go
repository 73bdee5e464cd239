package backend

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// showsMeshIdentity reports whether a leaf names a workload of a mesh, and not the Service.
func (s Service) showsMeshIdentity(h Handshake) bool {
	leaf := h.Chain[0]
	return len(leaf.URIs) == 1 && leaf.URIs[0].Scheme == "spiffe" && leaf.VerifyHostname(s.Host()) != nil
}

// Interception describes an endpoint in whose place something else answers the API
// server. A mesh redirects what comes to the pod's address, and not a port-forward.
func (o *Observer) Interception(ctx context.Context, endpoint checks.Endpoint, sign string) *Fault {
	who := "a proxy, such as a mesh's sidecar,"
	hint := fmt.Sprintf("let port %d past that proxy, since the API server is in no mesh", endpoint.Port)
	if endpoint.Pod.Name != "" {
		switch pod, err := o.Pod(ctx, endpoint.Pod); {
		case err != nil:
			sign = prose.Clauses(sign, "the pod could not be read: "+err.Error())
		case proxyIn(pod) != "":
			who = "the sidecar " + proxyIn(pod)
			if annotation := bypassAnnotations[proxyIn(pod)]; annotation != "" {
				hint += fmt.Sprintf(`: annotate the pod template %s: "%d"`, annotation, endpoint.Port)
			}
		}
	}
	message := fmt.Sprintf("%s answers on port %d of %s, in the server's place: %s", who, endpoint.Port, endpoint, sign)
	return &Fault{ReasonIntercepted, message, hint}
}

// bypassAnnotations list the inbound ports that each mesh's sidecar leaves alone.
var bypassAnnotations = map[string]string{
	"istio-proxy":      "traffic.sidecar.istio.io/excludeInboundPorts",
	"linkerd-proxy":    "config.linkerd.io/skip-inbound-ports",
	"kuma-sidecar":     "traffic.kuma.io/exclude-inbound-ports",
	"consul-dataplane": "consul.hashicorp.com/transparent-proxy-exclude-inbound-ports",
}

// meshHolds reports whether a pod has the sidecar of a known mesh, which has not been told to leave a port alone.
func meshHolds(pod *corev1.Pod, port int32) bool {
	annotation := bypassAnnotations[proxyIn(pod)]
	exempt := strings.Split(strings.ReplaceAll(pod.Annotations[annotation], " ", ""), ",")
	return annotation != "" && !slices.Contains(exempt, strconv.Itoa(int(port)))
}

var proxyName = regexp.MustCompile(`proxy|envoy|sidecar|mesh`)

// proxyIn names the container that is most likely a mesh's, or returns "".
func proxyIn(pod *corev1.Pod) (name string) {
	running := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	for _, c := range slices.Concat(running, pod.Spec.Containers) {
		if bypassAnnotations[c.Name] != "" {
			return c.Name
		}
		if len(running)+len(pod.Spec.Containers) > 1 && proxyName.MatchString(c.Name) {
			name = c.Name
		}
	}
	return name
}
