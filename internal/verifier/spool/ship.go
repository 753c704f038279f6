package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// A lone record leaves at once. Under load, records gather for shipEvery.
	shipEvery = 200 * time.Millisecond
	shipBurst = 20
	// lookEvery is how soon a failed shipment, or a dead process's file, is taken up.
	lookEvery = time.Second
	// abandoned is the age at which an empty file without a lock has no writer.
	abandoned = time.Minute
	// refusedSuffix sets a file aside, for a person to look at.
	refusedSuffix = ".refused"
)

var (
	// ErrRefused is how a Sender says that a batch can never be accepted.
	ErrRefused    = errors.New("the batch was refused")
	errUnreadable = errors.New("a batch cannot be read")
	errLocked     = errors.New("the file is being written")
)

// Sender returns nil only once a batch is stored for good.
type Sender func(context.Context, event.Batch) error

// Run ships until ctx ends.
func (s *Spool) Run(ctx context.Context, send Sender, log *slog.Logger) {
	pace, look := rate.NewLimiter(rate.Every(shipEvery), shipBurst), time.NewTicker(lookEvery)
	defer look.Stop()
	for failing, stalled := false, false; pace.Wait(ctx) == nil; {
		if !stalled { // an outage must not leave a file for each attempt
			s.rotate()
		}
		err := s.Ship(ctx, send, log)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			log.Warn("cannot ship decisions; calls are refused once the spool is full", "spool", s.config.Dir, "error", err)
		case err == nil && failing:
			log.Info("decisions are being shipped again")
		}
		written := s.written
		if failing, stalled = err != nil, err != nil && !errors.Is(err, errUnreadable); stalled {
			written = nil
		}
		select {
		case <-written:
		case <-look.C:
		case <-ctx.Done():
		}
	}
}

// Ship sends, oldest first, every batch that is not being written.
func (s *Spool) Ship(ctx context.Context, send Sender, log *slog.Logger) error {
	files, err := s.scan()
	for _, info := range files {
		path := filepath.Join(s.config.Dir, info.Name())
		if info.Size() == 0 && time.Since(info.ModTime()) < abandoned {
			continue
		}
		data, readErr := readSealed(path, info.Size())
		if errors.Is(readErr, errLocked) || errors.Is(readErr, fs.ErrNotExist) {
			continue
		} else if readErr != nil {
			err = fmt.Errorf("%w: %w", errUnreadable, readErr) // and the others may still go
			continue
		}
		if err := shipFile(ctx, path, data, send, log); err != nil {
			return err
		}
		s.mu.Lock()
		s.backlog = max(s.backlog-int64(len(data)), 0)
		s.mu.Unlock()
	}
	return err
}

func shipFile(ctx context.Context, path string, data []byte, send Sender, log *slog.Logger) (err error) {
	records, damaged := parse(data)
	if len(records) > 0 {
		err = send(ctx, event.Batch{ID: strings.TrimSuffix(filepath.Base(path), suffix), Decisions: records})
	}
	switch {
	case errors.Is(err, ErrRefused):
		log.Error("decisions were refused, and are set aside", "file", path+refusedSuffix, "error", err)
		err = os.Rename(path, path+refusedSuffix)
	case err == nil:
		if damaged > 0 {
			log.Error("damaged decisions are lost", "file", path, "lines", damaged)
		}
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) { // another process shipped it too
		return nil
	}
	return err
}

// scan lists the batches, and measures the backlog anew.
func (s *Spool) scan() (batches []fs.FileInfo, err error) {
	counted := s.Backlog()
	entries, err := os.ReadDir(s.config.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var total int64
	for _, entry := range entries {
		// Windows lists a stale size for an open file, so ask for each.
		info, err := os.Lstat(filepath.Join(s.config.Dir, entry.Name()))
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		total += info.Size()
		if id, ours := strings.CutSuffix(info.Name(), suffix); ours && event.BatchID.Matches(id) {
			batches = append(batches, info)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.backlog += total - counted // what was appended meanwhile may count twice, until the next scan
	return batches, nil
}

// readSealed reads a file unless its writer is alive and still at it. The
// size is only a hint, since the file may have grown before it was sealed.
func readSealed(path string, size int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0) // NFS locks only what is open for writing
	if err != nil {
		return nil, err
	}
	defer release(f)
	if err := lock(f); err != nil {
		return nil, err
	}
	data := bytes.NewBuffer(make([]byte, 0, min(size, 2*maxFileBytes)+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(f, 2*maxFileBytes))
	return data.Bytes(), err
}
