package cli

import (
	"fmt"
	"io"
	"iter"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/mandat/mandat/internal/text/terminal"
)

// report prints a command's result: value with --json, and otherwise by text.
func (a *app) report(value any, text func()) error {
	if a.json {
		return a.printJSON(value)
	}
	text()
	return nil
}

func (a *app) printJSON(value any) error {
	out := &jsonWriter{to: a.stdout}
	err := json.MarshalWrite(out, value, jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.Deterministic(true))
	if a.reported = a.reported || out.begun; err != nil {
		return fmt.Errorf("print the result: %w", err)
	}
	_, err = io.WriteString(a.stdout, "\n")
	return err
}

// jsonWriter escapes what an encoder writes, which is whole tokens.
type jsonWriter struct {
	to    io.Writer
	begun bool
}

func (w *jsonWriter) Write(data []byte) (int, error) {
	w.begun = true
	_, err := io.WriteString(w.to, escapeJSON(data))
	return len(data), err
}

// A stream is a JSON array that is never in memory as a whole.
type stream[T any] iter.Seq[T]

func (s stream[T]) MarshalJSONTo(out *jsontext.Encoder) error {
	if err := out.WriteToken(jsontext.BeginArray); err != nil {
		return err
	}
	for item := range s {
		if err := json.MarshalEncode(out, item); err != nil {
			return err
		}
	}
	return out.WriteToken(jsontext.EndArray)
}

// escapeJSON escapes the characters that JSON allows and a terminal acts on.
func escapeJSON(data []byte) string { return string(terminal.EscapeJSON(data, unicode.IsPrint)) }

// printf writes to standard output. Its string and error arguments are escaped.
func (a *app) printf(format string, args ...any) { fprintf(a.stdout, format, args...) }

// notef is printf for standard error: progress, warnings and errors.
func (a *app) notef(format string, args ...any) { fprintf(a.stderr, format, args...) }

func fprintf(w io.Writer, format string, args ...any) {
	for i, arg := range args {
		// Named types of text too, since an export or an authority's reply fills those.
		if _, isError := arg.(error); isError || reflect.ValueOf(arg).Kind() == reflect.String {
			args[i] = terminal.Line(fmt.Sprint(arg))
		}
	}
	fmt.Fprintf(w, format, args...)
}

// table prints rows in aligned columns, escaped.
func (a *app) table(rows [][]string) {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = terminal.Line(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // into memory
	for line := range strings.Lines(aligned.String()) {
		fmt.Fprintln(a.stdout, strings.TrimRight(line, " \n"))
	}
}

// logger returns a server's log, on standard error: JSON lines with --json.
func (a *app) logger() *slog.Logger {
	if a.json {
		return slog.New(slog.NewJSONHandler(a.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(a.stderr, nil))
}

func joinWords(list []string) string { return strings.TrimSpace(strings.Join(list, " ")) }

// preface is where a command shows what it is about to do. With --json, standard output is for the one value.
func (a *app) preface() *app {
	before := *a
	if a.json {
		before.stdout = a.stderr
	}
	return &before
}

// printFacts takes labels and values in turn, and leaves out empty values.
func (a *app) printFacts(facts ...string) {
	var rows [][]string
	for ; len(facts) > 0; facts = facts[2:] {
		if facts[1] != "" {
			rows = append(rows, facts[:2])
		}
	}
	a.table(rows)
}

func (a *app) printIndented(indent, text string) {
	for line := range strings.Lines(text) {
		a.printf("%s%s\n", indent, strings.TrimRight(line, "\r\n"))
	}
}

func (a *app) printDiff(heading, diff string) {
	_, hunks, _ := strings.Cut(diff, "\n@@")
	a.printf("%s:\n", heading)
	a.printIndented("  ", "@@"+hunks)
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		a.notef("warning: %s\n", warning)
	}
}

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
