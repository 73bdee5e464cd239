package sidecar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// From this exit code on, a runtime or a shell says that the command never ran,
// or was killed.
const exitCannotRun = 126

func (o *observer) probe(ctx context.Context, probe Probe, s subject, running instance) outcome {
	pod := apps.ObjectOf(running.pod)
	var (
		name  string
		reply checks.Reply
		err   error
	)
	switch {
	case probe.Log != nil:
		return o.probeLog(ctx, probe, s, running)
	case probe.TLS != nil:
		return o.probeTLS(ctx, probe, s, running)
	case probe.Image != nil:
		// A pod with another image has had its verdict from wrongImage.
		return outcome{probe: probe, result: passed}
	case probe.HTTP != nil:
		call := probe.HTTP.call(pod, http.MethodGet)
		name = describeCall(call)
		reply, err = o.env.Cluster.Call(ctx, call)
	case probe.Exec != nil:
		name = describeCommand(probe.Exec)
		reply, err = o.env.Cluster.Exec(ctx, checks.Exec{Pod: pod, Container: s.Container, Command: probe.Exec})
	default:
		name = "file " + probe.File
		reply, err = o.env.Cluster.Exec(ctx, checks.Exec{
			Pod: pod, Container: s.Container, Command: []string{"cat", probe.File},
		})
	}
	if err != nil {
		return failure(probe, name, err)
	}
	result, detail := interpret(probe, reply, s.content.Data)
	return outcome{probe: probe, result: result, detail: name + " " + detail}
}

func failure(probe Probe, name string, err error) outcome {
	o := outcome{probe: probe, result: unrunnable, detail: fmt.Sprintf("%s: %v", name, err), err: err}
	if errors.Is(err, checks.ErrNotListening) {
		o.result = notListening
	}
	return o
}

func interpret(probe Probe, reply checks.Reply, data map[string][]byte) (result, string) {
	switch {
	case probe.HTTP != nil && reply.Code/100 != 2:
		return resultOfStatus(reply.Code), fmt.Sprintf("returned status %d", reply.Code)
	case probe.HTTP != nil || reply.Code == 0:
	case probe.File != "" && reply.Code == 1 && bytes.Contains(reply.Stderr, []byte("No such file")):
		return mismatched, "does not exist"
	case probe.File != "":
		return unrunnable, fmt.Sprintf("could not be read: cat exited %d", reply.Code)
	case reply.Code >= exitCannotRun:
		return unrunnable, fmt.Sprintf("could not run: exit code %d", reply.Code)
	default:
		return mismatched, fmt.Sprintf("exited %d", reply.Code)
	}
	if !probe.matcher(data)(reply.Body) {
		return mismatched, probe.describeMismatch()
	}
	return passed, "passed"
}

// resultOfStatus interprets an HTTP error. A 5xx is the sidecar reporting a fault.
// Most others, such as 401, say nothing about its config. A 404 may mean that
// nothing is loaded, or that the probe's path is wrong.
func resultOfStatus(code int) result {
	switch {
	case code >= http.StatusInternalServerError:
		return mismatched
	case code == http.StatusNotFound:
		return ambiguous
	}
	return unrunnable
}
