package api

import (
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Attributes are what an operator says of a lead, for policy. Each is a number, a
// string, true or false. In a request, null removes one.
type Attributes map[string]jsontext.Value

// String lists them, as in `score=0.9 team="payments"`.
func (a Attributes) String() string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		pairs = append(pairs, name+"="+string(a[name]))
	}
	return strings.Join(pairs, " ")
}
