package server

import (
	"context"
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHealthFailsWithItsFunction(t *testing.T) {
	for want, health := range map[int]error{http.StatusOK: nil, http.StatusServiceUnavailable: errors.New("stuck")} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		server := Server{Health: func() error { return health }}

		require.NoError(t, server.ServeDuring(t.Context(), listener, func(context.Context) error {
			response, err := http.Get("http://" + listener.Addr().String() + "/healthz")
			require.NoError(t, err)
			assert.Equal(t, want, response.StatusCode)
			return response.Body.Close()
		}))
	}
}
