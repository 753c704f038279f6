package grant_test

import (
	"reflect"
	"testing"

	"github.com/mandat/mandat/grant"
)

func TestEntry(t *testing.T) {
	request, err := grant.Parse([]byte(`
budget: {usd: 100}
tools:
  pay/*: {}
  pay/send*: {args: {}}
  pay/send:
    args: {amount: {max: 500}, to: {one_of: [a, b], optional: true}, note: {}}
    other_args: allow
    cost: {usd: amount}
    approvals: 2`))
	if err != nil {
		t.Fatal(err)
	}
	g, err := request.Ceiling()
	if err != nil {
		t.Fatal(err)
	}
	type args = map[string]map[string]string
	for tool, want := range map[string]grant.ToolEntry{
		"pay/list":      {Key: "pay/*", Args: args{}, OtherArgs: true, Cost: map[string]string{}},
		"pay/send_many": {Key: "pay/send*", Args: args{}, Cost: map[string]string{}},
		"pay/send": {
			Key: "pay/send", OtherArgs: true, Cost: map[string]string{"usd": "amount"}, Approvals: 2,
			Args: args{"amount": {"max": "500"}, "to": {"one_of": `["a","b"]`, "optional": "true"}, "note": {}},
		},
		"payroll/send": {},
		"":             {},
	} {
		if got, held := g.Entry(tool); !reflect.DeepEqual(got, want) || held != (want.Key != "") {
			t.Errorf("%q: got %+v, %v; want %+v", tool, got, held, want)
		}
	}
}
