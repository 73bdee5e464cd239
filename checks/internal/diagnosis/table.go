package diagnosis

type row struct {
	// signs are parts of the error's text, any of which identifies it.
	signs []string
	Diagnosis
}

func when(layer Layer, cause, cure string, signs ...string) row {
	return row{signs, Diagnosis{layer, cause, cure}}
}

// table is searched in order. x509 reports several specific faults inside "signed by unknown
// authority", so those rows come before that one. Its "parent certificate cannot sign" has no
// row, since it says that also of an older self-signed leaf that merely has the same subject.
var table = []row{
	{[]string{"insecure algorithm"}, weakSignature},
	{[]string{"keys are insecure"}, shortKey},
	{[]string{"legacy Common Name"}, commonNameOnly},
	{[]string{"certificate is valid for", "not valid for any names"}, wrongName},
	{[]string{"is before"}, notYetValid},
	{[]string{"has expired"}, expired},
	{[]string{"incompatible key usage", "not authorized for an extended key usage"}, notForServers},
	{[]string{"not authorized to sign other"}, signerIsNoCA},
	{[]string{"not authorized to sign for this name", "name constraints"}, nameNotAllowed},
	{[]string{"too many intermediates"}, chainTooLong},
	{[]string{"unhandled critical extension"}, unknownExtension},
	{[]string{"no valid chains built"}, policiesConflict},
	{
		[]string{
			"unsupported elliptic curve", "unsupported type of public key",
			"RSA key larger than", "algorithm unimplemented", "unsupported signature algorithm",
		},
		unsupportedKey,
	},
	when(Certificate, "the certificate is malformed, so the API server cannot parse it",
		reissue+"with a current tool; a negative serial number is the usual fault", "failed to parse certificate"),

	when(Bundle, "its caBundle does not verify the backend", "driftmend fix restores it, if it is listed under caBundles",
		"unknown authority", "root certificates", "x509:"),

	when(PlainText, "the port answers, but not with TLS",
		"point the Service's targetPort at the container's TLS port, or turn TLS on in the server",
		"does not look like a TLS handshake", "HTTP response to HTTPS client", "oversized record", "unsupported SSLv2"),
	when(ClientCertificate, "it insists on a client certificate",
		"let the server accept callers without one, or give the API server one in its admission configuration",
		"tls: certificate required", "tls: bad certificate", "tls: unknown certificate"),
	when(Handshake, "the server speaks neither TLS 1.2 nor TLS 1.3", "enable TLS 1.2 or later in the server",
		"protocol version not supported", "unsupported protocol version"),
	when(Handshake, "the server has no certificate to serve",
		"read the pod's log: it has not loaded its certificate, or has none for this name",
		"tls: internal error", "tls: unrecognized name"),
	when(Handshake, "the server's private key does not belong to its certificate",
		"put a matching certificate and key in its Secret, and restart the pods",
		"invalid signature by the server certificate"),
	when(Handshake, "the server refuses HTTP/1.1, over which webhooks are called", "let the server offer http/1.1 in ALPN",
		"no application protocol"),
	when(Handshake, "the server shares no cipher suite or curve with the API server",
		"enable an ECDHE suite with AES-GCM, and the curve P-256 or X25519, in the server",
		"tls: handshake failure", "insufficient security", "unconfigured cipher suite",
		"unsupported group", "unsupported curve"),
	when(Handshake, "the TLS handshake fails", "read the pod's log, which has the server's side of it", "tls: "),

	when(Routing, "its Service has no such port", "call a port that the Service has, or add this one to the Service",
		"no service port", "is not listening on port"),
	// Before 1.34, the API server looks for an Endpoints object, and says that it is not found.
	when(Routing, NoEndpoint.Cause, NoEndpoint.Cure, "no endpoints available", `": endpoints "`),
	when(Routing, "its Service does not exist",
		"install the backend again, or correct the Service's name", `": service "`),
	when(Routing, "the API server cannot route to this type of Service",
		"give the backend an ordinary Service, with a cluster IP",
		"unsupported service type", "cannot route to service", "no such host"),
	when(Network, "the API server cannot reach the backend: its connection is refused",
		"point the Service's targetPort at the port on which the server listens, on the pod's address; "+
			"then look at firewalls that reject",
		"connection refused"),
	when(Network, "the control plane's tunnel to the nodes is down", "look at the konnectivity agents",
		"No agent available"),
	when(Network, "the control plane has no route to the pods' network",
		"run the backend with hostNetwork, or route the pods' range to the control plane",
		"Address is not allowed", "network is unreachable"),
	when(Network, Unreachable.Cause, Unreachable.Cure,
		"i/o timeout", "no route to host", "deadline exceeded", "handshake timeout", "Client.Timeout", "timed out"),
	when(Hangup, "the backend closes the connection without an answer",
		"read the pod's log. If a mesh's proxy stands before it, exempt this port from mutual TLS",
		"EOF", "connection reset", "broken pipe", "client conn could not be established"),

	when(Protocol, "the server has no handler at the webhook's path", "correct clientConfig.service.path",
		"could not find the requested resource"),
	when(Protocol, "the answer is not an admission review",
		"check clientConfig.service.path and admissionReviewVersions, and read the pod's log",
		"invalid webhook response", "undecodable patch", "unsupported patch type",
		"json parse error", "couldn't get version/kind"),
}

// Unreachable explains a backend from which the API server hears nothing.
var Unreachable = Diagnosis{
	Network,
	"the API server cannot reach the backend",
	"check that firewalls and NetworkPolicies let the control plane reach the pods' port",
}

// NoEndpoint explains a Service that leads nowhere.
var NoEndpoint = Diagnosis{
	Routing, "its Service has no ready endpoint", "look at the backend's pods, and at the Service's selector",
}
