package display

import (
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
)

func prefilled(t *testing.T, args string) (grant.Grant, error) {
	t.Helper()
	shown, err := Arguments([]byte(args))
	if err != nil {
		t.Fatal(err)
	}
	text, err := LimitOf("pay/send", ExactLimits(shown))
	if err != nil {
		return grant.Grant{}, err
	}
	request, err := grant.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return request.Ceiling()
}

func TestPrefilledLimitsAllowTheCallAndNoOther(t *testing.T) {
	for args, other := range map[string]string{
		`{}`:                                     `{"a":1}`,
		`{"amount":12.5,"to":"acct-1"}`:          `{"amount":12,"to":"acct-1"}`,
		`{"big":1e+21,"small":-1e-7,"yes":true}`: `{"big":1e+21,"small":-1e-7,"yes":false}`,
		`{"body":{"a":{},"b":{"c":{"d":{"e":1}}}}}`: `{"body":{"a":{},"b":{"c":{"d":{"e":2}}}}}`,
		`{"body":{"a":{}}}`:                         `{"body":{"a":{"b":1}}}`,
		`{"list":[1,"two",{"three":[]}]}`:           `{"list":[1,"two"]}`,
		`{"list":[],"memo":null}`:                   `{"list":[],"memo":""}`,
		`{"n":"010","no":"no","null":"null"}`:       `{"n":10,"no":"no","null":"null"}`,
		`{"a: b #c":"x\ny\t\"\\ é\u202e\ufe0f😀"}`:   `{"a: b #c":"x"}`,
		`{"list":["\u2028\u0085\u007f"]}`:           `{"list":[" "]}`,
		`{"nullable":"nothing"}`:                    `{"nullable":null}`,
	} {
		limit, err := prefilled(t, args)
		if err != nil {
			t.Errorf("%s: %v", args, err)
			continue
		}
		if err := limit.Allows(grant.Call{Tool: "pay/send", Args: []byte(args)}); err != nil {
			t.Errorf("%s: %v", args, err)
		}
		if limit.Allows(grant.Call{Tool: "pay/send", Args: []byte(other)}) == nil {
			t.Errorf("the limit for %s allows %s", args, other)
		}
	}
}

func TestAValueThatCannotBeRepeatedIsNotPrefilledAsAny(t *testing.T) {
	for _, value := range []string{`"` + strings.Repeat("x", 3000) + `"`, `[null]`} {
		if _, err := prefilled(t, `{"a":1,"b":`+value+`}`); err == nil || !strings.Contains(err.Error(), "line 2: args.b") {
			t.Errorf("%.20s: the limit was not refused by its line: %v", value, err)
		}
	}
}
