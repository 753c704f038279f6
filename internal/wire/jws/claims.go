package jws

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
)

// Audience is the aud claim: one string, or an array of them.
type Audience []string

// MarshalJSON writes a single audience as a string.
func (a Audience) MarshalJSON() ([]byte, error) {
	if len(a) == 1 {
		return json.Marshal(a[0])
	}
	return json.Marshal([]string(a))
}

// UnmarshalJSON reads a string or an array of strings, none of them empty.
func (a *Audience) UnmarshalJSON(data []byte) error {
	var names []string
	var err error
	if bytes.HasPrefix(data, []byte(`"`)) {
		names = make([]string, 1)
		err = json.Unmarshal(data, &names[0])
	} else {
		err = json.Unmarshal(data, &names)
	}
	if err != nil || names == nil || slices.Contains(names, "") {
		return errors.New("an audience must be a non-empty string, or an array of them")
	}
	*a = names
	return nil
}

// Time is a NumericDate: whole seconds since 1970.
type Time int64

// maxTime keeps arithmetic on a Time exact and far from overflow.
const maxTime = 1 << 48

// At returns t, rounded down to the second.
func At(t time.Time) Time { return Time(t.Unix()) }

// Time returns the instant that t names.
func (t Time) Time() time.Time { return time.Unix(int64(t), 0) }

// UnmarshalJSON reads a number, and rounds a fraction down.
func (t *Time) UnmarshalJSON(data []byte) error {
	seconds, err := strconv.ParseFloat(string(data), 64)
	if err != nil || math.IsNaN(seconds) || math.Abs(seconds) > maxTime {
		return errors.New("a time must be a number of seconds since 1970")
	}
	*t = Time(math.Floor(seconds))
	return nil
}
