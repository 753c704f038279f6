// Package spool keeps records on disk until they have been shipped.
//
// Its law: a record that Append accepted is shipped, by this process or a later
// one, under a batch id that never changes. A file is one batch. Its writer
// holds a lock on it, which the system lifts if the writer dies; any process
// may ship a file that is not locked, and the receiver drops repeats by the id.
package spool

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/mandat/mandat/internal/wire/event"
)

// maxFileBytes ends a batch of long records early.
const maxFileBytes = 512 << 10

// ErrFull says that too much is waiting to be shipped.
var ErrFull = errors.New("the spool is full")

// Config sets up a Spool.
type Config struct {
	Dir string
	// MaxBytes bounds the folder. Processes that share it see each other's
	// writes a moment late, so together they can briefly exceed it.
	MaxBytes int64
	// Sync makes Append wait for the disk, so that a record outlasts power loss.
	Sync bool
}

// Spool is safe for concurrent use.
type Spool struct {
	config  Config
	written chan struct{} // a file has its first record

	mu      sync.Mutex
	active  *file // nil until one can be made
	backlog int64
	closed  bool
	line    []byte
}

// file is the batch that is being written.
type file struct {
	*os.File
	size    int64
	records int
	// sealErr, set before the file is closed, says why it may not be on disk.
	sealErr error
}

// Open makes the folder if need be, and proves that it can be written.
func Open(config Config) (*Spool, error) {
	s := &Spool{config: config, written: make(chan struct{}, 1)}
	var err error
	if s.active, err = s.create(); err != nil {
		return nil, err
	}
	if _, err := s.scan(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Append stores a record, which must hold no line break. It refuses one that
// would leave less than spare bytes of room.
func (s *Spool) Append(record []byte, spare int64) error {
	f, err := s.write(record, spare)
	if err != nil || !s.config.Sync {
		return err
	}
	// Outside the lock, so that concurrent records share a flush.
	if err = f.Sync(); errors.Is(err, os.ErrClosed) {
		s.mu.Lock()
		defer s.mu.Unlock()
		return f.sealErr
	}
	return err
}

func (s *Spool) write(record []byte, spare int64) (f *file, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.line = appendLine(s.line[:0], record)
	switch {
	case s.closed:
		return nil, os.ErrClosed
	case s.backlog+int64(len(s.line))+spare > s.config.MaxBytes:
		return nil, ErrFull
	case s.active != nil && (s.active.records == event.MaxBatch || s.active.size > maxFileBytes):
		s.seal()
	}
	if s.active == nil {
		if s.active, err = s.create(); err != nil {
			return nil, err
		}
	}
	// What a full disk lets through of a line is overwritten by the next.
	f = s.active
	if _, err := f.WriteAt(s.line, f.size); err != nil {
		return nil, err
	}
	f.size += int64(len(s.line))
	s.backlog += int64(len(s.line))
	if f.records++; f.records == 1 {
		select {
		case s.written <- struct{}{}:
		default:
		}
	}
	return f, nil
}

// Backlog returns the bytes that wait in the folder.
func (s *Spool) Backlog() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog
}

// Close refuses further records, and leaves all others ready to be shipped.
func (s *Spool) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.seal()
}

// create starts a batch. Shippers leave a new file alone while it is empty, so
// none can come between its creation and its lock.
func (s *Spool) create() (*file, error) {
	if err := os.MkdirAll(s.config.Dir, 0o700); err != nil {
		return nil, err
	}
	path := filepath.Join(s.config.Dir, event.BatchID.New(time.Now())+suffix)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err = lock(f); err == nil && s.config.Sync {
		err = errors.Join(syncDir(s.config.Dir), syncDir(filepath.Dir(s.config.Dir)))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", path, err), f.Close(), os.Remove(path))
	}
	return &file{File: f}, nil
}

// seal ends the active batch. The caller holds the mutex.
func (s *Spool) seal() {
	f := s.active
	if s.active = nil; f == nil {
		return
	}
	if s.config.Sync {
		f.sealErr = f.Sync()
	}
	release(f.File)
	if f.records == 0 {
		_ = os.Remove(f.Name()) // or a shipper will
	}
}

// rotate seals the active batch if it has records. It makes the next one first,
// so that Append need not wait for that.
func (s *Spool) rotate() {
	s.mu.Lock()
	due := s.active != nil && s.active.records > 0
	s.mu.Unlock()
	if !due {
		return
	}
	next, _ := s.create() // Append tries again, and reports the error
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	if s.active = next; s.closed {
		s.seal()
	}
}
