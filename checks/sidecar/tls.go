package sidecar

import (
	"context"
	"errors"
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/prose"
)

// probeTLS compares the leaf that a port serves with the source's. The rest of the
// chain is not compared, since servers differ in how much of it they send.
func (o *observer) probeTLS(ctx context.Context, probe Probe, s subject, running instance) outcome {
	name := fmt.Sprintf("tls :%d", probe.TLS.Port)
	endpoint := checks.Endpoint{Pod: apps.ObjectOf(running.pod), Address: running.pod.Status.PodIP, Port: probe.TLS.Port}
	if endpoint.Address == "" {
		// An empty address would be dialled as driftmend's own host.
		return outcome{probe: probe, result: notListening, detail: name + ": the pod has no address yet"}
	}
	served, err := o.env.Cluster.Handshake(ctx, endpoint, probe.TLS.ServerName)
	var failed *checks.HandshakeError
	switch {
	case errors.As(err, &failed) && failed.Failure == checks.Refused:
		return outcome{probe: probe, result: notListening, detail: fmt.Sprintf("%s: %v", name, err), err: err}
	case err != nil:
		return failure(probe, name, err)
	case served.Chain[0].Equal(certs.Parse(s.content.Data[probe.ServesKey])[0]):
		return outcome{probe: probe, result: passed, detail: name + " passed"}
	}
	detail := fmt.Sprintf("%s serves a certificate that is not the one in key %s, and is valid until %s",
		name, probe.ServesKey, prose.Time(served.Chain[0].NotAfter))
	return outcome{probe: probe, result: mismatched, detail: detail}
}
