package exchange

import (
	"errors"
	"slices"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
)

func FuzzForm(f *testing.F) {
	for _, seed := range []string{
		"grant_type=client_credentials&code=", "scope=a+b&scope=c", "%zz", "a;b", "audience=a&audience=&resource=https://a/b",
		`authorization_details=[{"type":"mandat","name":"n","ttl":"1m","tools":{"a/*":{}}}]&scope=+`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		form, err := parseForm(body)
		for name, values := range form {
			if len(values) == 0 || slices.Contains(values, "") || (len(values) > 1 && name != "audience" && name != "resource") {
				t.Errorf("%q has the values %q", name, values)
			}
		}
		if err == nil {
			_, err = parseAsk(form)
		}
		if refusal, _ := errors.AsType[*api.Error](err); err != nil && (refusal == nil || refusal.Status != 400) {
			t.Errorf("not an OAuth refusal: %v", err)
		}
	})
}
