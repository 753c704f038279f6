package strictjson

import (
	"encoding/json"
	"errors"
	"fmt"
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

func TestMembersAreBounded(t *testing.T) {
	object := func(members int, last string) string {
		var text strings.Builder
		for i := 1; i < members; i++ {
			fmt.Fprintf(&text, `"%d":1,`, i)
		}
		return "{" + text.String() + `"last":` + last + "}"
	}
	half := object(MaxMembers/2+1, "1")
	for input, want := range map[string]error{
		object(MaxMembers, "1"):            nil,
		"[" + half + "," + half + "]":      nil,
		object(MaxMembers+1, "1"):          ErrTooWide,
		object(MaxMembers/2, "["+half+"]"): ErrTooWide,
	} {
		if err := Check([]byte(input)); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", len(input), err, want)
		}
	}
}

func FuzzCheck(f *testing.F) {
	for input := range cases {
		f.Add(input)
	}
	f.Add(`["\\","\"` + strings.Repeat("[", 2*MaxDepth) + `",` + nested(MaxDepth-1) + "]")
	f.Add(`["\\","\"` + strings.Repeat("]", 2*MaxDepth) + `",` + nested(MaxDepth) + "]")
	f.Fuzz(func(t *testing.T, input string) {
		data := []byte(input)
		if Check(data) == nil && !json.Valid(data) {
			t.Fatalf("accepted %q, which encoding/json refuses", input)
		}
		if err := Check(data); (err == nil || errors.Is(err, errTooDeep)) && !errors.Is(CheckDepth(data), err) {
			t.Fatalf("Check says %v of %q, and CheckDepth does not", err, input)
		}
		if string(data) != input {
			t.Fatalf("changed %q to %q", input, data)
		}
	})
}
