// Package server serves the health and the metrics of a long-running process.
package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/driftmend/driftmend/runner/internal/metrics"
)

// Server serves /healthz and /metrics.
type Server struct {
	// Health must ignore findings. A probe that failed on drift would kill this pod
	// just when a broken webhook may keep another from being admitted.
	Health func() error

	mutex  sync.Mutex
	gauges metrics.Gauges
}

// Show replaces the metrics, but for those that outlast a run.
func (s *Server) Show(gauges metrics.Gauges) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.gauges = gauges.After(s.gauges)
}

// ServeDuring serves until work returns. If serving fails, work's context ends.
func (s *Server) ServeDuring(ctx context.Context, listener net.Listener, work func(context.Context) error) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", s.health)
	routes.HandleFunc("GET /metrics", s.metrics)
	server := &http.Server{
		Handler:      routes,
		ReadTimeout:  10 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  2 * time.Minute,
	}
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- server.Serve(listener)
	}()

	err := errors.Join(work(ctx), server.Close())
	serveErr := <-stopped
	if !errors.Is(serveErr, http.ErrServerClosed) {
		err = errors.Join(fmt.Errorf("serve on %s: %w", listener.Addr(), serveErr), err)
	}
	return err
}

func (s *Server) health(w http.ResponseWriter, _ *http.Request) {
	if err := s.Health(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // Only a client that has left can fail this.
}

func (s *Server) metrics(w http.ResponseWriter, _ *http.Request) {
	s.mutex.Lock()
	gauges := s.gauges
	s.mutex.Unlock()
	var text bytes.Buffer
	if err := gauges.Write(&text); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	_, _ = text.WriteTo(w) // Only a client that has left can fail this.
}
