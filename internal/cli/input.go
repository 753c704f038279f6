package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/mandat/mandat/grant"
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
	var data []byte
	done := make(chan error, 1)
	go func() { // a read from a terminal cannot be interrupted
		var err error
		data, err = io.ReadAll(io.LimitReader(from, limit+1))
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case err := <-done:
		if int64(len(data)) > limit {
			return nil, fmt.Errorf("%s is larger than %d bytes", path, limit)
		}
		return data, err
	}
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
