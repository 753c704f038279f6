package strictjson

import (
	"encoding/json"
	"strings"
	"testing"
)

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

// cases maps an input to the cause of its refusal, or to "" if it is fine.
var cases = map[string]string{
	` {"a":[1,{"a":null}],"b":"\ud83d\ude42"} ` + "\n": "",
	`[{"a":1},{"a":2}]`:                 "",
	`1e999999`:                          "",
	nested(MaxDepth):                    "",
	nested(MaxDepth + 1):                "nested",
	`{"secret":1,"secret":2}`:           "duplicate",
	`{"secret":1,"\u0073ecret":2}`:      "duplicate",
	`[{"x":{"secret":1,"SECRET":2}}]`:   "duplicate",
	`{"secret":1,"ſecret":2}`:           "duplicate",
	`{"kind":1,"\u212aind":2}`:          "duplicate",
	`{"id":1,"ıd":2}`:                   "duplicate",
	`{"secret":"\ud800 and more text"}`: "surrogate",
	"\"secret\xff\"":                    "UTF-8",
	`{} {}`:                             "more data",
	``:                                  "empty",
	`{"secret":`:                        "cut short",
	`{"secret":1,}`:                     "invalid JSON",
	`{"secret":1]`:                      "invalid JSON",
	`{1:2}`:                             "invalid JSON",
	`[NaN]`:                             "invalid JSON",
	"\uFEFF{}":                          "invalid JSON",
}

func TestCheck(t *testing.T) {
	for input, cause := range cases {
		err := Check([]byte(input))
		switch {
		case (err == nil) != (cause == ""), err != nil && !strings.Contains(err.Error(), cause):
			t.Errorf("%q: got %v, want %q", input, err, cause)
		case err != nil && strings.Contains(err.Error(), "secret"):
			t.Errorf("%q: the error quotes the input: %v", input, err)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for input := range cases {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		data := []byte(input)
		if Check(data) == nil && !json.Valid(data) {
			t.Fatalf("accepted %q, which encoding/json refuses", input)
		}
		if string(data) != input {
			t.Fatalf("changed %q to %q", input, data)
		}
	})
}
