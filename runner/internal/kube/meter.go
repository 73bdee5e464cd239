package kube

import (
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

// A Meter adds up what some requests cost, as the time that a healthy API server and we would spend on them. The clock
// is no measure of that, since it also counts the wait for a server that someone else keeps busy.
type Meter struct{ cost atomic.Int64 }

const (
	// A list has the server look through a whole namespace, however little it returns.
	perRequest, perList = time.Millisecond, 4 * time.Millisecond
	perByte             = 20 * time.Nanosecond
)

type meterKey struct{}

// Metered has the requests that are made with the returned context counted.
func Metered(ctx context.Context, meter *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, meter)
}

// Cost returns the sum so far.
func (m *Meter) Cost() time.Duration { return time.Duration(m.cost.Load()) }

// Add counts work of another kind.
func (m *Meter) Add(cost time.Duration) { m.cost.Add(int64(cost)) }

// Write counts the bytes of an answer.
func (m *Meter) Write(answer []byte) (int, error) {
	m.Add(time.Duration(len(answer)) * perByte)
	return len(answer), nil
}

func metering(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
		response, err := next.RoundTrip(request)
		meter, isMetered := request.Context().Value(meterKey{}).(*Meter)
		if !isMetered || err != nil {
			return response, err
		}
		if meter.Add(perRequest); request.URL.Query().Has("limit") {
			meter.Add(perList)
		}
		response.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(response.Body, meter), response.Body}
		return response, nil
	})
}
