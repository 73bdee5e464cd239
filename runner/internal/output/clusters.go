package output

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
)

// noValue fills a cell that does not apply.
const noValue = "-"

// worstStatus returns the most urgent status that a summary counts. What was skipped is no fault.
func worstStatus(summary map[checks.Status]int) checks.Status {
	for _, status := range checks.Statuses() {
		if summary[status] > 0 && status != checks.Skipped {
			return status
		}
	}
	return checks.OK
}

func (s Style) writeClusters(table *strings.Builder, report runner.Report) {
	rows := [][]cell{heading("CLUSTER", "STATUS", "TOOK", "LEDGER", "FINDINGS")}
	for _, cluster := range report.Clusters {
		counts := s.counts(cluster.Summary, "")
		if cluster.SameAs != "" {
			counts += " (the same cluster as " + prose.Escape(cluster.SameAs) + ")"
		}
		took := cluster.FinishedAt.Sub(cluster.StartedAt).Round(100 * time.Millisecond)
		rows = append(rows, []cell{
			{text: prose.Escape(cluster.Name)},
			statusCell(worstStatus(cluster.Summary), ""),
			{text: fmt.Sprintf("%.1fs", took.Seconds())},
			ledgerCell(cluster.Ledger),
			{text: counts},
		})
	}
	s.writeRows(table, rows)
	table.WriteString("\n")
}

// countClusters counts the clusters by their verdicts.
func (s Style) countClusters(clusters []runner.ClusterReport) string {
	verdicts := map[checks.Status]int{}
	for _, cluster := range clusters {
		verdicts[worstStatus(cluster.Summary)]++
	}
	return "clusters: " + s.counts(verdicts, "")
}

var command = regexp.MustCompile(`\b(kubectl|run\s+driftmend|driftmend\s+(fix|resume|explain|status|wait))\s`)

// contextReminder is for problems whose hints hold a command. Pasted as it is, that would act on the current context.
func (s Style) contextReminder(problems string) string {
	if !command.MatchString(problems) {
		return ""
	}
	return s.paint(faint, "add --context CLUSTER to a command that you take from a hint") + "\n"
}

// Histories has a line for each cluster, and then the whole history of those in which something is stuck.
func (s Style) Histories(w io.Writer, histories multicluster.Histories) error {
	s.namesClusters = true
	var table, problems strings.Builder
	rows := [][]cell{heading("CLUSTER", "STATUS", "HALTS", "BLOCKED", "RESTARTS", "SOURCES", "LEDGER")}
	for _, cluster := range histories.Clusters {
		name, history := cell{text: prose.Escape(cluster.Name)}, cluster.History
		if history == nil {
			none := cell{text: noValue}
			rows = append(rows, []cell{name, statusCell(checks.Unknown, ""), none, none, none, none, none})
			s.writeFinding(&problems, *cluster.Unknown)
			continue
		}
		blocked := 0
		for _, restart := range history.Restarts {
			if restart.Cure != "" {
				blocked++
			}
		}
		status := statusCell(checks.OK, "")
		switch {
		case len(history.Stops) > 0:
			status = statusCell(checks.Failed, "halted")
		case blocked > 0:
			status = statusCell(checks.Pending, "blocked")
		}
		rows = append(rows, []cell{
			name, status, number(len(history.Halts)), number(blocked), number(len(history.Restarts)),
			number(history.Sources), ledgerCell(&history.Ledger),
		})
		if len(history.Stops)+blocked > 0 {
			problems.WriteString(s.paint(bold, name.text+":") + "\n")
			s.writeHistory(&problems, *history)
			problems.WriteString("\n")
		}
	}
	s.writeRows(&table, rows)
	table.WriteString("\n" + problems.String() + s.contextReminder(problems.String()))
	_, err := fmt.Fprintln(w, strings.TrimRight(table.String(), "\n"))
	return err
}

type cell struct{ text, colour string }

func heading(names ...string) (row []cell) {
	for _, name := range names {
		row = append(row, cell{name, faint})
	}
	return row
}

// statusCell has the mark and the colour of a status, and its name unless word is given.
func statusCell(status checks.Status, word string) cell {
	if word == "" {
		word = string(status)
	}
	return cell{appearances[status].mark + " " + word, appearances[status].colour}
}

func number(count int) cell { return cell{text: strconv.Itoa(count)} }

func ledgerCell(ledger *runner.LedgerInfo) cell {
	switch {
	case ledger == nil:
		return cell{text: noValue}
	case ledger.New:
		return cell{text: ledger.Namespace + " (new)"}
	}
	return cell{text: ledger.Namespace}
}

// writeRows aligns the columns. A tabwriter would count the bytes of a colour as width.
func (s Style) writeRows(table *strings.Builder, rows [][]cell) {
	const gap = 2
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, c := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(c.text))
		}
	}
	for _, row := range rows {
		for i, c := range row {
			table.WriteString(s.paint(c.colour, c.text))
			if i < len(row)-1 {
				table.WriteString(strings.Repeat(" ", widths[i]+gap-utf8.RuneCountInString(c.text)))
			}
		}
		table.WriteString("\n")
	}
}
