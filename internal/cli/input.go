package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/draft/trial"
	"github.com/mandat/mandat/internal/text/textfile"
)

// maxTextFile is far above any grant, token or secret.
const maxTextFile = 4 << 20

// open returns a file, or for "-" standard input.
func (a *app) open(path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(a.stdin), nil
	}
	return os.Open(path)
}

// readFile returns the bytes of what open returns.
func (a *app) readFile(ctx context.Context, path string, limit int64) ([]byte, error) {
	from, err := a.open(path)
	if err != nil {
		return nil, err
	}
	defer from.Close()
	text := interruptible(ctx, io.LimitReader(from, limit+1))
	defer text.Close()
	data, err := io.ReadAll(text)
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
	}
	return data, err
}

// interruptible ends a read with ctx, which one from a terminal does not by itself.
func interruptible(ctx context.Context, from io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		_, err := io.Copy(w, from)
		w.CloseWithError(err)
	}()
	return r
}

func fileName(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// readText returns a file's text, however it was saved, without the space
// around it. It must not be empty.
func (a *app) readText(ctx context.Context, path string) (string, error) {
	data, err := a.readFile(ctx, path, maxTextFile)
	if err != nil {
		return "", err
	}
	return bareText(path, data)
}

func bareText(name string, data []byte) (string, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := strings.TrimSpace(string(data))
	if text == "" {
		return "", fmt.Errorf("%s is empty", name)
	}
	return text, nil
}

func (a *app) readGrant(ctx context.Context, path string) (grant.Request, error) {
	request, _, err := a.readGrantText(ctx, path)
	return request, err
}

func (a *app) readGrantText(ctx context.Context, path string) (request grant.Request, text []byte, err error) {
	if text, err = a.readFile(ctx, path, maxTextFile); err != nil {
		return request, nil, fmt.Errorf("read the grant: %w", err)
	}
	if request, err = grant.Parse(text); err != nil {
		return request, nil, fmt.Errorf("%s: %w", path, err)
	}
	return request, text, nil
}

// consent takes no silence for a yes, since what follows widens a grant.
func (a *app) consent(ctx context.Context, yes bool, hint string) error {
	switch in, ok := a.stdin.(*os.File); {
	case yes:
	case !ok || !isTerminal(in):
		return failf("nothing was changed, since there is no terminal to ask on").withHint("%s", hint)
	case !a.agrees(ctx):
		return failf("nothing was changed")
	}
	return nil
}

// agrees asks only on a terminal.
func (a *app) agrees(ctx context.Context) bool {
	if in, ok := a.stdin.(*os.File); !ok || !isTerminal(in) {
		return true
	}
	a.notef("Go on? [y/N] ")
	typed := interruptible(ctx, a.stdin)
	defer typed.Close()
	answer, _ := bufio.NewReader(typed).ReadString('\n') // no answer is a no
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}

// readGrantFiles returns a lead's grant, and what each child in turn gets of it.
func (a *app) readGrantFiles(ctx context.Context, paths []string) (files trial.Files, err error) {
	for _, path := range paths {
		text, err := a.readFile(ctx, path, maxTextFile)
		if err != nil {
			return nil, fmt.Errorf("read the grant: %w", err)
		}
		if files, err = files.With(fileName(path), text); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	return files, nil
}
