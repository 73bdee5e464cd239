package sidecar

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
)

// normalise removes the differences that editors and pushes introduce.
func normalise(content []byte) []byte {
	return bytes.TrimRight(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")), "\r\n")
}

// A matcher says whether output is as it should be.
type matcher func(output []byte) bool

// matcher prepares the probe's comparison once, since a log applies it to every
// line. With none configured, any output will do.
func (probe Probe) matcher(data map[string][]byte) matcher {
	value := normalise(data[probe.key()])
	switch {
	case probe.ContainsKey != "":
		return func(output []byte) bool { return bytes.Contains(normalise(output), value) }
	case probe.EqualsKey != "":
		return func(output []byte) bool { return bytes.Equal(normalise(output), value) }
	case probe.SHA256OfKey != "":
		sums := digests(data[probe.SHA256OfKey])
		return func(output []byte) bool { return containsAny(output, sums) }
	case probe.Matches != nil:
		return func(output []byte) bool { return probe.Matches.compiled.Match(normalise(output)) }
	case probe.Lacks != nil:
		return func(output []byte) bool { return !probe.Lacks.compiled.Match(normalise(output)) }
	}
	return func([]byte) bool { return true }
}

// digests returns the hex SHA-256 of value in each form that normalises alike.
func digests(value []byte) (sums [][]byte) {
	unix := normalise(value)
	windows := bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n"))
	forms := [][]byte{value, unix, slices.Concat(unix, []byte("\n")), windows, slices.Concat(windows, []byte("\r\n"))}
	for _, form := range forms {
		sum := sha256.Sum256(form)
		sums = append(sums, hex.AppendEncode(nil, sum[:]))
	}
	return sums
}

func containsAny(output []byte, sums [][]byte) bool {
	output = bytes.ToLower(output)
	return slices.ContainsFunc(sums, func(sum []byte) bool { return bytes.Contains(output, sum) })
}

func (probe Probe) describeMismatch() string {
	switch {
	case probe.ContainsKey != "":
		return "does not contain key " + probe.ContainsKey
	case probe.EqualsKey != "":
		return "differs from key " + probe.EqualsKey
	case probe.SHA256OfKey != "":
		return "does not show the SHA-256 of key " + probe.SHA256OfKey
	case probe.Matches != nil:
		return fmt.Sprintf("does not match %q", probe.Matches.text)
	}
	return fmt.Sprintf("matches %q", probe.Lacks.text)
}
