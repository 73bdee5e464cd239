// Package localbackend serves the fixture's TLS backend from the calling
// process, for clusters that run no pods.
package localbackend

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/pki"
)

// Server is one endpoint of a backend.
type Server struct {
	// Address is where it listens, on backend.Port.
	Address netip.Addr

	server      *http.Server
	cert        atomic.Pointer[tls.Certificate]
	connections sync.Map // of net.Conn
}

// Start serves cert on an address from Cluster.NewAddress, or on that of a
// hollow pod.
func Start(address netip.Addr, cert *pki.Cert) (*Server, error) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(address, backend.Port).String())
	if err != nil {
		return nil, err
	}
	s := &Server{Address: address}
	s.SetCertificate(cert)
	s.server = &http.Server{
		Handler:           backend.Handler(),
		ReadHeaderTimeout: time.Minute,
		ConnState:         s.track,
		// Refused handshakes are what scenarios are made of.
		ErrorLog: log.New(io.Discard, "", 0),
	}
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.cert.Load(), nil
	}}
	go func() {
		if err := s.server.Serve(tls.NewListener(listener, config)); !errors.Is(err, http.ErrServerClosed) {
			log.Printf("local backend %s: %v", address, err)
		}
	}()
	return s, nil
}

// SetCertificate serves cert from the next handshake on, like a pod that
// reloads. Open connections stay.
func (s *Server) SetCertificate(cert *pki.Cert) {
	s.cert.Store(new(cert.TLS()))
}

// DropConnections makes every client shake hands again.
func (s *Server) DropConnections() error {
	var failures error
	for key := range s.connections.Range {
		if connection, ok := key.(*tls.Conn); ok {
			if err := connection.NetConn().Close(); !errors.Is(err, net.ErrClosed) {
				failures = errors.Join(failures, err)
			}
		}
	}
	return failures
}

// Close stops the server, after which its address refuses connections.
func (s *Server) Close() error {
	return s.server.Close()
}

func (s *Server) track(connection net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		s.connections.Delete(connection)
	} else {
		s.connections.Store(connection, struct{}{})
	}
}
