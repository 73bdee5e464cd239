package output

import (
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
)

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Skipped  int `xml:"skipped,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitOutcome `xml:"failure"`
	Error   *junitOutcome `xml:"error"`
	Skipped *junitOutcome `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitOutcome struct {
	Type    checks.Reason `xml:"type,attr,omitempty"`
	Message string        `xml:"message,attr"`
	Detail  string        `xml:",chardata"`
}

// JUnit writes a suite per check, or per cluster and check, and a case per finding. A case
// is a failure if its status exits 1, as those in failOn do, and an error if it exits 3.
func JUnit(w io.Writer, report runner.Report, failOn []checks.Status) error {
	style, bySuite := Style{}.forReport(report), map[string][]checks.Finding{}
	for _, finding := range report.Findings {
		name := style.suiteName(finding)
		bySuite[name] = append(bySuite[name], finding)
	}
	document := junitReport{Name: "driftmend"}
	for _, name := range slices.Sorted(maps.Keys(bySuite)) {
		suite := junitSuite{Name: name}
		seen := map[string]int{}
		for _, finding := range bySuite[name] {
			testCase := style.newCase(finding, failOn)
			// Some readers keep only the last case of a name.
			seen[testCase.Name]++
			if seen[testCase.Name] > 1 {
				testCase.Name += fmt.Sprintf(" #%d", seen[testCase.Name])
			}
			suite.Cases = append(suite.Cases, testCase)
			suite.count(testCase)
			document.count(testCase)
		}
		document.Suites = append(document.Suites, suite)
	}
	text, err := xml.MarshalIndent(document, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}

func (s Style) suiteName(finding checks.Finding) string {
	if s.namesClusters {
		return prose.Escape(finding.Cluster) + "/" + finding.Check
	}
	return finding.Check
}

func (s Style) newCase(finding checks.Finding, failOn []checks.Status) junitCase {
	var detail strings.Builder
	s.writeFinding(&detail, finding)
	testCase := junitCase{Class: s.suiteName(finding), Name: prose.Escape(Subject(finding))}
	outcome := &junitOutcome{
		Type:    finding.Reason,
		Message: prose.Escape(finding.Message),
		Detail:  strings.TrimSpace(detail.String()),
	}
	code := runner.Report{Summary: map[checks.Status]int{finding.Status: 1}}.ExitCode(failOn...)
	switch {
	case code == runner.ExitDrift:
		testCase.Failure = outcome
	case code == runner.ExitUnknown:
		testCase.Error = outcome
	case finding.Status == checks.Skipped || finding.Status == checks.Pending:
		testCase.Skipped = &junitOutcome{Message: string(finding.Status) + ": " + outcome.Message}
	case finding.Status != checks.OK:
		testCase.Output = outcome.Detail
	}
	return testCase
}

func (c *junitCounts) count(testCase junitCase) {
	c.Tests++
	switch {
	case testCase.Failure != nil:
		c.Failures++
	case testCase.Error != nil:
		c.Errors++
	case testCase.Skipped != nil:
		c.Skipped++
	}
}
