package cli

import (
	"fmt"
	"html"
	"regexp"
	"strings"
)

var (
	painted = regexp.MustCompile("\x1b\\[(\\d+)m(.*?)\x1b\\[0m")
	paints  = map[string]string{
		"1": `font-weight="bold" fill="#f0f6fc"`, "2": `fill="#8b949e"`,
		"31": `fill="#ff7b72"`, "32": `fill="#56d364"`, "33": `fill="#e3b341"`, "36": `fill="#79c0ff"`,
	}
)

// picture draws what a terminal was sent as SVG.
func picture(screen string) string {
	const margin, lineHeight, columnWidth = 20, 19, 7.9
	lines := strings.Split(strings.TrimRight(screen, "\n"), "\n")
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %.0[1]f %[2]d" `+
		`width="%.0[1]f" height="%[2]d" fill="#d1d7e0" font-size="13" `+
		`font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace">
<title>driftmend check reports a corrupt caBundle, a stale Deployment and a sidecar without its config</title>
<rect width="100%%" height="100%%" rx="8" fill="#0d1117"/>
`, columns*columnWidth+2*margin, len(lines)*lineHeight+2*margin)
	for i, line := range lines {
		if line == "" {
			continue
		}
		line = painted.ReplaceAllStringFunc(html.EscapeString(line), func(span string) string {
			parts := painted.FindStringSubmatch(span)
			return "<tspan " + paints[parts[1]] + ">" + parts[2] + "</tspan>"
		})
		fmt.Fprintf(&svg, `<text x="%d" y="%d" xml:space="preserve">%s</text>`+"\n", margin, margin+(i+1)*lineHeight-5, line)
	}
	return svg.String() + "</svg>\n"
}
