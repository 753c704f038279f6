package strictjson

import (
	"errors"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func TestShortLists(t *testing.T) {
	list := func(items int) string { return "[" + strings.Repeat("{},", items-1) + "{}]" }
	for text, want := range map[string]error{
		`{"Items":` + list(maxItems) + `}`:   nil,
		`{"Raw":` + list(2*maxItems) + `}`:   nil,
		`{"Items":` + list(2*maxItems) + `}`: ErrTooLong,
	} {
		var request struct {
			Items []struct{ Name string }
			Raw   jsontext.Value
		}
		if err := json.Unmarshal([]byte(text), &request, ShortLists); !errors.Is(err, want) || len(request.Items) > maxItems+1 {
			t.Errorf("%.10s: %d items, %v", text, len(request.Items), err)
		}
	}
}
