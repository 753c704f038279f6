package api

import "testing"

func TestSoundArguments(t *testing.T) {
	for sent, want := range map[string][2]string{
		`{"to":"bob","env":{"A":1,"a":1}}`:          {`{"to":"bob","env":null}`, "env"},
		`{"a":{"b":"\ud800","c":1},"d":["\udc00"]}`: {`{"a":{"b":null,"c":1},"d":null}`, "a d"},
		`{"to":"bob"}`:            {},
		`{"to":"bob","TO":"eve"}`: {`{"to":null,"TO#2":null}`, "to TO TO#2"},
		`{"to":"bob","to":"eve"}`: {},
		`{"n":1,"N":1,"N#2":1}`:   {},
		`{"a b":{"A":1,"a":1}}`:   {},
		`{"a":{"A":1,"a":1}} {}`:  {},
		``:                        {},
	} {
		if want[0] == "" {
			want[0] = sent
		}
		if args, ambiguous := SoundArguments([]byte(sent)); string(args) != want[0] || Unread("", ambiguous) != want[1] {
			t.Errorf("%s: got %s and %q", sent, args, ambiguous)
		}
	}
}
