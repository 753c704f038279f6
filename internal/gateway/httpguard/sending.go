package httpguard

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/mandat/mandat/internal/wire/intake"
)

// sending is a request's body on its way upstream. Once closed it holds no bytes.
type sending struct {
	rest atomic.Pointer[bytes.Reader]
	of   *request
}

func (r *request) send() io.ReadCloser {
	if len(r.body) <= intake.Short { // it holds no room, and in this form net/http sends it with the header
		return io.NopCloser(bytes.NewReader(r.body))
	}
	s := &sending{of: r}
	s.rest.Store(bytes.NewReader(r.body))
	r.unsent.add(1)
	return s
}

func (s *sending) Read(into []byte) (int, error) {
	if rest := s.rest.Load(); rest != nil {
		return rest.Read(into)
	}
	return 0, http.ErrBodyReadAfterClose
}

func (s *sending) Close() error {
	if s.rest.Swap(nil) != nil {
		s.of.unsent.add(-1)
	}
	return nil
}

// readers counts the readers of a body that the transport has not closed. It may
// close the last one before the answer begins, or after.
type readers struct {
	mu   sync.Mutex
	open int
	then func()
}

func (r *readers) add(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open += n
	r.settle()
}

// whenClosed calls a function as soon as no reader is open. Nil takes that back.
func (r *readers) whenClosed(then func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.then = then
	r.settle()
}

func (r *readers) settle() {
	if r.open == 0 && r.then != nil {
		r.then()
		r.then = nil
	}
}
