package cli

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/output"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatJUnit = "junit"
)

var formats = []string{formatTable, formatJSON, formatJUnit}

func (s *settings) print(report runner.Report) error {
	s.clearProgress()
	switch s.String("output") {
	case formatJSON:
		return output.JSON(s.App.Writer, report)
	case formatJUnit:
		return output.JUnit(s.App.Writer, report, s.failOn)
	}
	if s.Command.Name == "check" && !s.configured && len(report.Clusters) == 0 && report.ExitCode() == runner.ExitHealthy {
		return styleFor(s.App.Writer).Audit(s.App.Writer, report)
	}
	return styleFor(s.App.Writer).Table(s.App.Writer, report)
}

// stamp adds to a report that has just been made what only the program knows.
func (s *settings) stamp(report runner.Report, began time.Time) runner.Report {
	report.Version, report.StartedAt, report.FinishedAt = Version(), began.UTC().Truncate(time.Millisecond), time.Now().UTC().Truncate(time.Millisecond)
	for i := range report.Findings {
		report.Findings[i].Cluster = cmp.Or(report.Findings[i].Cluster, s.cluster)
	}
	return report
}

// finish prints a report, and ends the command with code. One of many clusters leaves both to the whole.
func (s *settings) finish(report runner.Report, code int) error {
	report = s.stamp(report, s.began)
	if s.member != nil {
		s.keep(report, code)
		return nil
	}
	err := s.print(report)
	if inPod := s.cluster == ""; !inPod && report.Has(checks.ReasonLedgerUnavailable) {
		s.log.Info().Msg(withoutLedger)
	}
	if messageErr := leaveTerminationMessage(output.Termination(report)); messageErr != nil {
		s.log.Warn().Err(messageErr).Msg("no termination message was left")
	}
	if err != nil && code == runner.ExitHealthy {
		return unobserved(err)
	}
	if err != nil {
		return exitError{code: code, err: err}
	}
	return exit(code)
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
