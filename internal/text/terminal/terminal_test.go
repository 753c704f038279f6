package terminal

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestEscaping(t *testing.T) {
	var copied strings.Builder
	if err := Copy(&copied, iotest.OneByteReader(strings.NewReader("é\r\n\x1b]0;x\a"))); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ got, want string }{
		{Line(`naïve "日本" C:\x`), `naïve "日本" C:\x`},
		{Line("a\n\x1b\u202e\xff"), `a\n\x1b\u202e\xff`},
		{Text("a\n\tb\r"), "a\n\tb\\r"},
		{Shorten("ééééé", 3), "éé…"},
		{Word("/a/b.json"), "/a/b.json"},
		{Word("it's $(x) a"), `'it'\''s $(x) a'`},
		{copied.String(), "é\n\\x1b]0;x\\a\n"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
