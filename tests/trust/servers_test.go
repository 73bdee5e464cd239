package trust

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// server is how a test serves a pod's port. With no tls it speaks plain HTTP.
type server struct {
	tls     *tls.Config
	handler http.Handler
}

func serveTLS(cert *pki.Cert, changes ...func(*tls.Config)) server {
	served := cert.TLS()
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &served, nil }}
	for _, change := range changes {
		change(config)
	}
	return server{config, fixture.Handler()}
}

// endpoint is a pod whose port the test process serves. The API server's service
// proxy leads only to pods, so a LocalBackend would not do for it.
type endpoint struct {
	s       *scenario.Scenario
	address string
	running *httptest.Server
}

// podEndpoint puts a hollow pod behind a Service of the same name, and serves its port.
func podEndpoint(s *scenario.Scenario, name string, initial server, tweaks ...objects.Tweak) *endpoint {
	s.Create(objects.Service(name))
	pod := s.Pod(s.Deploy(name, append(tweaks, objects.Hollow())...))
	e := &endpoint{s: s, address: net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(fixture.Port))}
	s.Cleanup(e.stop)
	e.serve(initial)
	s.WaitForEndpoints(name, 1)
	return e
}

// serve replaces the server, as a restart of the pod would.
func (e *endpoint) serve(next server) {
	e.stop()
	var listener net.Listener
	e.s.EventuallySucceeds("the port is free", func() (err error) {
		listener, err = net.Listen("tcp", e.address)
		return err
	})
	if next.tls != nil {
		listener = tls.NewListener(listener, next.tls)
	}
	e.running = &httptest.Server{
		Listener: listener, Config: &http.Server{Handler: next.handler, ErrorLog: log.New(io.Discard, "", 0)},
	}
	e.running.Start()
}

func (e *endpoint) stop() {
	if e.running != nil {
		e.running.CloseClientConnections()
		e.running.Close()
	}
}
