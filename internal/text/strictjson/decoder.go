package strictjson

import (
	"bytes"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A Decoder reads bytes in place. To make one costs as much as to read a short
// message, so they are reused.
type Decoder struct {
	jsontext.Decoder
	data bytes.Buffer
}

var decoders = sync.Pool{New: func() any { return new(Decoder) }}

// Open returns a decoder that is only as strict as its options.
func Open(data []byte, options jsontext.Options) *Decoder {
	d := decoders.Get().(*Decoder)
	d.data = *bytes.NewBuffer(data)
	d.Reset(&d.data, options)
	return d
}

// Close lets go of the data. The decoder must not be used again.
func (d *Decoder) Close() {
	d.data = bytes.Buffer{}
	d.Reset(&d.data)
	decoders.Put(d)
}
