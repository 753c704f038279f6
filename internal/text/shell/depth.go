package shell

import (
	"errors"
	"runtime"
	"strings"
)

const (
	// maxFrames bounds the parser's recursion. A plain line of any length takes
	// under twenty frames, and each level of nesting takes from one to twenty.
	maxFrames = 256
	// stepBytes is how much the parser gets between two looks at its stack.
	stepBytes = 64
)

var errTooDeep = errors.New("nested too deeply")

// A feeder hands the parser a line in small steps, and stops once the parser is
// too deep. The parser has no limit of its own, and only it knows which
// characters nest: that depends on quotes, comments, here-documents and keywords.
type feeder struct {
	line  strings.Reader
	limit int // the caller's frames, and maxFrames
}

func newFeeder(line string) *feeder {
	f := &feeder{line: *strings.NewReader(line), limit: maxFrames}
	for len(line) > stepBytes && stackExceeds(f.limit-maxFrames) {
		f.limit += maxFrames / 4
	}
	return f
}

func (f *feeder) Read(p []byte) (int, error) {
	if f.line.Size() > stepBytes && stackExceeds(f.limit) {
		return 0, errTooDeep
	}
	return f.line.Read(p[:min(len(p), stepBytes)])
}

func stackExceeds(frames int) bool {
	var next [1]uintptr
	return runtime.Callers(frames, next[:]) > 0
}
