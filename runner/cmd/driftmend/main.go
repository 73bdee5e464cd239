// Command driftmend finds Kubernetes state that has gone wrong in silence,
// repairs it, and proves the repair.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/driftmend/driftmend/runner/internal/cli"
)

func main() {
	// A run mostly waits for the API server, so memory is dearer than collecting it.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	// The chart can only set GOMEMLIMIT to the container's whole limit, in which the program itself must fit too.
	debug.SetMemoryLimit(debug.SetMemoryLimit(-1) / 5 * 4)
	// A reader of our output that has gone must not end the run between a repair and a roll.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// The first signal asks for a report; a second one kills.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Main(ctx, os.Args[1:], cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}))
}
