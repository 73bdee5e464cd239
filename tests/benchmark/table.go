package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// The contenders that are no peers.
const (
	bare      = "bare requests"
	driftmend = "driftmend"
	release   = "the release"
)

// table is the results, as Markdown.
type table []row

type row struct {
	work, who string
	// sample is the one of median time, with the highest peak of all.
	sample
}

func (t *table) add(work, who string, samples []sample) {
	slices.SortFunc(samples, func(a, b sample) int { return cmp.Compare(a.took, b.took) })
	median := samples[len(samples)/2]
	for _, s := range samples {
		median.peakKB = max(median.peakKB, s.peakKB)
	}
	*t = append(*t, row{work, who, median})
}

// perMinute scales the rows of a work that was watched for some other time.
func (t table) perMinute(work string) {
	for i := range t {
		r := &t[i]
		if r.work != work {
			continue
		}
		factor := 1 / r.took.Minutes()
		r.took, r.cpu = time.Minute, time.Duration(float64(r.cpu)*factor)
		for _, count := range []*int{&r.requests, &r.secretReads, &r.writes, &r.events} {
			*count = int(math.Round(float64(*count) * factor))
		}
	}
}

func (s sample) seconds() string {
	switch {
	case s.unfinished:
		return fmt.Sprintf("over %.0f", s.took.Seconds())
	case s.took < 100*time.Millisecond:
		return fmt.Sprintf("%.3f", s.took.Seconds())
	default:
		return fmt.Sprintf("%.2f", s.took.Seconds())
	}
}

func (t table) String() string {
	var out strings.Builder
	out.WriteString("| Work | By | Seconds | driftmend's time over it | " +
		"CPU seconds | Peak MB | Requests | Secret reads | Writes | Events |\n" +
		"|---|---|--:|--:|--:|--:|--:|--:|--:|--:|\n")
	for i, r := range t {
		work, ratio, cpu, peak := r.work, "", "", ""
		if i > 0 && t[i-1].work == r.work {
			work = ""
		}
		ours := slices.IndexFunc(t, func(o row) bool { return o.work == r.work && o.who == driftmend })
		if ours >= 0 && ours != i {
			ratio = fmt.Sprintf("%.2f", t[ours].took.Seconds()/r.took.Seconds())
			if r.unfinished || t[ours].unfinished {
				ratio = ""
			}
		}
		if r.peakKB > 0 {
			cpu, peak = fmt.Sprintf("%.2f", r.cpu.Seconds()), fmt.Sprintf("%.0f", float64(r.peakKB)*1024/1e6)
		}
		fmt.Fprintf(&out, "| %s | %s | %s | %s | %s | %s | %d | %d | %d | %d |\n",
			work, r.who, r.seconds(), ratio, cpu, peak, r.requests, r.secretReads, r.writes, r.events)
	}
	return out.String()
}
