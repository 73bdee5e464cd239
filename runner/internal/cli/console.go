package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	"golang.org/x/term"
	"k8s.io/klog/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/output"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatJUnit = "junit"
	// formatAudit is no value of --output. It is the table of a check with no config that found no fault.
	formatAudit = "audit"
)

// console is where a command's results, logs and progress go.
type console struct {
	stdout io.Writer
	format string
	// linesOfJSON is set under --log-format json, where a collector parses each line of both streams.
	linesOfJSON bool
	// longRunning is set for a process whose log shows by itself that it is alive.
	longRunning bool
	// failOn holds the further statuses that JUnit shows as failures.
	failOn []checks.Status
	log    zerolog.Logger
	// live shows progress to a person. It is nil if progress goes to the log.
	live *output.Live
}

func newConsole(app *cli.App, o options) *console {
	c := &console{stdout: app.Writer, format: o.format, failOn: o.failOn}
	c.linesOfJSON, c.longRunning = o.logFormat == formatJSON, o.longRunning
	stderr := app.ErrWriter
	style := styleFor(stderr)
	if style.Width > 0 && o.logLevel <= zerolog.InfoLevel && o.logFormat != formatJSON && !o.longRunning {
		c.live = output.NewLive(stderr, func() int { return terminalWidth(app.ErrWriter) })
		stderr = c.live
	}
	c.log = newLogger(stderr, o, style.Colour)
	return c
}

func newLogger(w io.Writer, o options, colour bool) zerolog.Logger {
	if o.logFormat == formatJSON {
		w = output.SafeJSON{To: w}
	} else {
		// The library quotes the values of fields, and prints the message as it is.
		plain := func(message any) string { return prose.Escape(fmt.Sprint(message)) }
		w = zerolog.ConsoleWriter{Out: w, NoColor: !colour, TimeFormat: time.TimeOnly, FormatMessage: plain}
	}
	log := zerolog.New(zerolog.SyncWriter(w)).Level(o.logLevel).With().Timestamp().Logger()
	// client-go's verbosity stays at 0 at every level: above it, it logs the
	// bodies of requests, and so Secrets. What it says of errors we also return.
	logLine := func(_, line string) { log.Debug().Str("source", "client-go").Msg(line) }
	klog.SetLogger(funcr.New(logLine, funcr.Options{}))
	return log
}

// terminalWidth returns 0 for what is not a terminal that can be drawn on.
func terminalWidth(w io.Writer) int {
	file, isFile := w.(*os.File)
	if !isFile || os.Getenv("TERM") == "dumb" {
		return 0
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0
	}
	// A terminal that a program made may have been given no size.
	const customary = 80
	return cmp.Or(width, customary)
}

func styleFor(w io.Writer) output.Style {
	width := terminalWidth(w)
	return output.Style{Colour: width > 0 && os.Getenv("NO_COLOR") == "", Width: width}
}

// waitingDisplay returns the function that shows what a run on one cluster is waiting for.
func (c *console) waitingDisplay() func([]checks.Finding) {
	if c.live == nil {
		return logWaiting(c.log, !c.longRunning)
	}
	return func(waiting []checks.Finding) { c.live.Show(describeWaiting(waiting)) }
}

func (c *console) clearProgress() {
	if c.live != nil {
		c.live.Clear()
	}
}

func (c *console) printReport(report runner.Report) error {
	c.clearProgress()
	switch {
	case c.format == formatJSON:
		return printJSON(c, report)
	case c.format == formatJUnit:
		return output.JUnit(c.stdout, report, c.failOn)
	case c.linesOfJSON:
		err := c.printChanges(report, runner.Report{})
		c.log.Info().Msg(output.Style{}.Summary(report))
		return err
	case c.format == formatAudit:
		return styleFor(c.stdout).Audit(c.stdout, report)
	}
	return styleFor(c.stdout).Table(c.stdout, report)
}

// printChanges prints the findings that are news since an earlier report.
func (c *console) printChanges(report, before runner.Report) error {
	if c.linesOfJSON {
		return output.JSONLines(c.stdout, output.Changes(report, before), time.Now())
	}
	return styleFor(c.stdout).Lines(c.stdout, output.Changes(report, before), time.Now())
}

func printJSON[T any](c *console, document T) error {
	if c.linesOfJSON {
		return output.JSONLine(c.stdout, document)
	}
	return output.JSON(c.stdout, document)
}

// printResult prints what a command has in place of a report, as JSON or else by asText.
func printResult[T any](c *console, result T, asText func(output.Style, io.Writer, T) error) error {
	if c.format == formatJSON || c.linesOfJSON {
		return exitUnknown(printJSON(c, result))
	}
	return exitUnknown(asText(styleFor(c.stdout), c.stdout, result))
}

// finish prints a report, and returns the error that ends the command with code.
func (c *console) finish(report runner.Report, code int) error {
	printErr := c.printReport(report)

	// A finding names its cluster unless it was made in a pod, whose log no application team reads.
	lacksLedger := func(f checks.Finding) bool { return f.Reason == checks.ReasonLedgerUnavailable && f.Cluster != "" }
	if len(report.Clusters) == 0 && slices.ContainsFunc(report.Findings, lacksLedger) {
		c.log.Info().Msg(withoutLedger)
	}
	if err := leaveTerminationMessage(output.Termination(report)); err != nil {
		c.log.Warn().Err(err).Msg("no termination message was left")
	}

	if code == runner.ExitHealthy {
		return exitUnknown(printErr)
	}
	return exitError{code: code, err: printErr}
}

// leaveTerminationMessage does nothing outside a pod, where the file is absent.
func leaveTerminationMessage(message string) error {
	const path, longest = "/dev/termination-log", 4096
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.ToValidUTF8(message[:min(len(message), longest)], ""))
	return errors.Join(err, file.Close())
}
