package output

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/driftmend/driftmend/checks/prose"
)

const (
	eraseLine = "\r\x1b[K"
	// eraseAbove moves up a line, and erases that.
	eraseAbove = "\x1b[A\x1b[K"
	frameTime  = 100 * time.Millisecond
)

var spinner = []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")

// Live keeps a few lines at the bottom of a terminal up to date. What is written
// through it appears above them. A terminal that fails takes the lines with
// it and nothing else, so only Write returns an error.
type Live struct {
	terminal io.Writer
	width    func() int
	began    time.Time

	mutex  sync.Mutex
	status string
	// details are the lines under the status, and drawn counts all that are on the screen.
	details []string
	drawn   int
	frames  *time.Timer
}

// NewLive draws nothing before Show, since a kubeconfig's login may prompt first.
func NewLive(terminal io.Writer, width func() int) *Live {
	return &Live{terminal: terminal, width: width, began: time.Now()}
}

// Show sets the first line, and those under it.
func (l *Live) Show(status string, details ...string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.status, l.details = prose.Escape(status), details
	if l.frames == nil {
		l.frames = time.AfterFunc(frameTime, l.tick)
	}
	l.draw()
}

// Clear removes the lines.
func (l *Live) Clear() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.erase()
	l.status = ""
}

func (l *Live) Write(text []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.erase()
	defer l.draw()
	return l.terminal.Write(text)
}

func (l *Live) tick() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.status == "" {
		l.frames = nil
		return
	}
	l.draw()
	l.frames.Reset(frameTime)
}

func (l *Live) erase() {
	if l.drawn > 0 {
		_, _ = io.WriteString(l.terminal, l.eraser())
	}
	l.drawn = 0
}

// eraser leaves the cursor where the first line began.
func (l *Live) eraser() string { return eraseLine + strings.Repeat(eraseAbove, max(l.drawn-1, 0)) }

// draw keeps off the last column: a line that has wrapped cannot be erased.
func (l *Live) draw() {
	if l.status == "" {
		return
	}
	elapsed, width := time.Since(l.began), max(l.width(), 2)
	frame := spinner[int(elapsed/frameTime)%len(spinner)]
	lines := []string{fmt.Sprintf("%c %s %s", frame, elapsed.Truncate(time.Second), l.status)}
	for _, detail := range l.details {
		lines = append(lines, "  "+prose.Escape(detail))
	}
	for i, line := range lines {
		runes := []rune(line)
		if len(runes) >= width {
			lines[i] = string(runes[:width-2]) + "…"
		}
	}
	_, _ = io.WriteString(l.terminal, l.eraser()+strings.Join(lines, "\n"))
	l.drawn = len(lines)
}
