package strictjson

import (
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// maxItems is more parties than the largest request has room for.
const maxItems = 50_000

// ErrTooLong is the cause when [ShortLists] refuses.
var ErrTooLong = fmt.Errorf("the list has more than %d items", maxItems)

// ShortLists is an option for decoding a request into structs. An item of three
// bytes, "{},", can take hundreds in memory. What stays raw JSON is not counted.
var ShortLists = json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, _ any) error {
	if kind, read := d.StackIndex(d.StackDepth()); kind == '[' && read >= maxItems {
		return ErrTooLong
	}
	return errors.ErrUnsupported // decode it as usual
}))
