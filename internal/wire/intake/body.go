package intake

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// Short is the longest body that needs no room in a pool.
	Short = 32 << 10

	// While others wait for its room, a body must bring paceBytes in each paceTime.
	paceBytes = 256 << 10
	paceTime  = time.Second

	roomBytes = 64 << 20
)

// The errors of a [Body], besides [ErrBusy] and those of its check.
var (
	ErrTooLarge = errors.New("the body is over its limit")
	ErrSlow     = errors.New("the body came too slowly while others waited")
	ErrBroken   = errors.New("the body could not be read to its end")
)

// NewRoom returns a tool endpoint's pool for bodies of up to limit bytes.
func NewRoom(limit int64) *Pool { return NewPool(max(roomBytes, 2*min(limit, 1<<61)), Patience) }

// IsLong reports whether a request's body may be over [Short].
func IsLong(r *http.Request) bool { return r.ContentLength < 0 || r.ContentLength > Short }

// shortPart is how much of a body is read before it needs room.
func shortPart(length int64) int64 {
	if length < 0 {
		return Short
	}
	return min(length, Short)
}

// A Body stands in for a request's. It is read when first needed, whole and
// once, and all who need it share that copy.
type Body struct {
	// Owner is whose share of the room it takes. The empty one is the strangers'.
	Owner string
	// Limit is the most bytes that it may have.
	Limit int64
	// Copies is how many times its length it takes of the room, up to half of that.
	Copies int64
	// Check, if set, must pass the bytes before anybody sees them.
	Check func([]byte) error

	w      http.ResponseWriter
	r      *http.Request
	source io.ReadCloser
	room   *Pool

	held   int64
	loaded bool
	data   []byte
	err    error
	offset int
}

// Hold puts a Body in the place of r.Body. Release it once its bytes are no
// longer needed. With a nil w, a slow body cannot be cut off.
func Hold(w http.ResponseWriter, r *http.Request, room *Pool, limit int64) *Body {
	b := &Body{w: w, r: r, source: r.Body, room: room, Limit: limit, Copies: 1}
	r.Body = b
	return b
}

// Release gives the room back.
func (b *Body) Release() {
	b.Keep(0)
	if !b.loaded {
		b.r.Body = b.source // by its type net/http knows how to skip it
	}
}

// Drop lets go of a body that has been read, and gives its room back.
func (b *Body) Drop() {
	b.data, b.offset = nil, 0
	b.Keep(0)
}

// Bytes returns the whole body, which must not be changed.
func (b *Body) Bytes() ([]byte, error) { return b.After(nil) }

// After returns the whole body with a prefix before it. If this is what first
// needs the body, that takes no second copy, and neither does a short suffix.
func (b *Body) After(prefix []byte) (whole []byte, err error) {
	switch {
	case !b.loaded:
		b.loaded = true
		if whole, b.err = b.load(prefix); b.err == nil {
			b.data = whole[len(prefix):len(whole):len(whole)]
		}
		b.Keep(b.Copies * int64(len(b.data)))
	case prefix == nil:
		whole = b.data
	default:
		whole = slices.Concat(prefix, b.data)
	}
	if check := b.Check; b.err == nil && check != nil {
		b.Check, b.err = nil, check(b.data)
	}
	if b.err != nil {
		return nil, b.err
	}
	return whole, nil
}

// Err returns what went wrong so far, and reads nothing.
func (b *Body) Err() error { return b.err }

func (b *Body) Read(into []byte) (int, error) {
	data, err := b.Bytes()
	if err != nil {
		return 0, err
	}
	if b.offset == len(data) {
		return 0, io.EOF
	}
	n := copy(into, data[b.offset:])
	b.offset += n
	return n, nil
}

// Close does nothing: the server closes the body that it made.
func (b *Body) Close() error { return nil }

// load asks for room only once the short part has come, so that to claim a
// length takes none. It then takes all at once: bodies that each held a part
// would wait for each other for ever.
func (b *Body) load(prefix []byte) ([]byte, error) {
	length := b.r.ContentLength
	if length > b.Limit {
		return nil, ErrTooLarge
	}
	if b.source == nil || b.source == http.NoBody {
		b.identified()
		return prefix, nil
	}
	whole := withRoom(prefix, shortPart(length))
	n, err := whole.ReadFrom(io.LimitReader(b.source, min(Short, b.Limit)+1))
	switch {
	case err != nil && !errors.Is(err, http.ErrBodyReadAfterClose): // a handler may have taken it
		return nil, b.broken()
	case n > b.Limit:
		return nil, ErrTooLarge
	case n <= Short:
		b.identified()
		return whole.Bytes(), nil
	}

	need := b.Limit
	if length >= n {
		need = length
	}
	need = max(need, b.Copies*min(need, b.room.size/2/b.Copies))
	if err := b.room.Take(b.r.Context(), b.Owner, need); err != nil {
		return nil, err
	}
	b.held = need
	b.identified()
	if length >= n {
		whole = withRoom(whole.Bytes(), length-n)
	}
	rest := b.pace()
	more, err := whole.ReadFrom(io.LimitReader(rest, b.Limit-n+1))
	switch {
	case rest.stop():
		b.w.Header().Set("Connection", "close") // its deadline has passed
		return nil, ErrSlow
	case err != nil:
		return nil, b.broken()
	case n+more > b.Limit:
		return nil, ErrTooLarge
	}
	return whole.Bytes(), nil
}

// withRoom returns a buffer that holds start, and can read more bytes to their end without growing.
func withRoom(start []byte, more int64) *bytes.Buffer {
	return bytes.NewBuffer(append(make([]byte, 0, int64(len(start))+more+bytes.MinRead), start...))
}

// broken tells a sender that the lobby cut off to come again.
func (b *Body) broken() error {
	if b.r.Context().Err() != nil {
		return ErrBusy
	}
	return ErrBroken
}

func (b *Body) identified() {
	if b.Owner != "" {
		Identified(b.r.Context())
	}
}

// Grow takes room for what is made of a body that has been read. If there is
// none, that is the body's error.
func (b *Body) Grow(size int64) error {
	if size <= Short {
		return nil
	}
	need := min(b.held+size, b.room.size/2)
	b.Keep(0) // bodies that each held a part would wait for each other
	if b.err = b.room.Take(b.r.Context(), b.Owner, need); b.err == nil {
		b.held = need
	}
	return b.err
}

// Keep gives back the room beyond size.
func (b *Body) Keep(size int64) {
	if b.held > size {
		b.room.Give(b.Owner, b.held-size)
		b.held = size
	}
}

// paced is the rest of a body that has room.
type paced struct {
	body *Body

	mu      sync.Mutex
	timer   *time.Timer
	arrived int // since the last look
	over    bool
	wasCut  bool
}

func (b *Body) pace() *paced {
	p := &paced{body: b}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(paceTime, p.look)
	return p
}

func (p *paced) Read(into []byte) (int, error) {
	n, err := p.body.source.Read(into)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrived += n
	return n, err
}

// look cuts a slow body off only if that helps somebody: a slow line is no fault.
func (p *paced) look() {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch b := p.body; {
	case p.over || b.w == nil:
	case p.arrived < paceBytes && b.room.wanted(b.Owner):
		p.wasCut = http.NewResponseController(b.w).SetReadDeadline(past) == nil
	default:
		p.arrived = 0
		p.timer.Reset(paceTime)
	}
}

func (p *paced) stop() (wasCut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.over = true
	p.timer.Stop()
	return p.wasCut
}
