package checks

import (
	"context"
	"maps"
	"sync"
)

// A Streamer is a Check that hands over its findings as it makes them, so that
// one slow object does not delay the repair of another. The engine then calls
// Stream in place of Observe.
type Streamer interface {
	Check
	// Stream calls deliver any number of times, from any goroutine, before it
	// returns. All findings about one object come in one Result, together with
	// the records that they rest on.
	Stream(ctx context.Context, env Env, deliver func(Result))
}

// Collect runs a Streamer to its end, and returns all that it delivered.
func Collect(ctx context.Context, env Env, streamer Streamer) Result {
	var mu sync.Mutex
	all := Result{Remember: Records{}}
	streamer.Stream(ctx, env, func(part Result) {
		mu.Lock()
		defer mu.Unlock()
		all.Findings = append(all.Findings, part.Findings...)
		maps.Copy(all.Remember, part.Remember)
	})
	return all
}
