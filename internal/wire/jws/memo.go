package jws

import "sync/atomic"

// maxMemoBytes fits a proof's header, with room for a client's additions.
const maxMemoBytes = 320

// A Memo remembers how the last header was read, so that the same text is not parsed
// again. It changes no result. A nil Memo remembers nothing. It is safe for concurrent use.
type Memo struct{ last atomic.Pointer[readHeader] }

type readHeader struct {
	encoded string
	header  Header
}

func (m *Memo) header(encoded []byte) (Header, error) {
	if m != nil {
		if last := m.last.Load(); last != nil && last.encoded == string(encoded) {
			return last.header, nil
		}
	}
	data, err := decodeJSON("header", encoded)
	if err != nil {
		return Header{}, err
	}
	header, err := parseHeader(data)
	if err == nil && m != nil && len(encoded) <= maxMemoBytes {
		m.last.Store(&readHeader{string(encoded), header})
	}
	return header, err
}
