package strictjson

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/shopspring/decimal"
)

// maxNumberBytes is above the length of any double written out in full.
const maxNumberBytes = 400

// Double parses a JSON number, and reports whether the double, written out
// again, is the same number.
func Double(number string) (value float64, exact bool) {
	value, err := strconv.ParseFloat(number, 64)
	if err != nil || len(number) > maxNumberBytes {
		return 0, false
	}
	written, err := decimal.NewFromString(number)
	if err != nil || value == 0 { // comparing with a huge negative exponent would be slow
		return value, err == nil && written.IsZero()
	}
	return value, written.Equal(decimal.NewFromFloat(value))
}

// Canonical returns JSON in the form of RFC 8785. It refuses a number that this
// would alter, since two different calls would then look the same.
func Canonical(data []byte) ([]byte, error) {
	if err := Check(data); err != nil {
		return nil, err
	}
	for decoder := jsontext.NewDecoder(bytes.NewReader(data)); ; {
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, errors.New("it is not valid JSON")
		}
		if token.Kind() == '0' {
			if _, exact := Double(token.String()); !exact {
				return nil, errors.New("a number has more digits than canonical JSON keeps; send it as a string")
			}
		}
	}
	canonical := jsontext.Value(data).Clone()
	err := canonical.Canonicalize()
	return canonical, err
}
