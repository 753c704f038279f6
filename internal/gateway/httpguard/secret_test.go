package httpguard

import (
	"fmt"
	"strings"
	"testing"
)

func TestBadUpstreamHeadersAreRefusedUnquoted(t *testing.T) {
	first, err := Secret{}.With("X-Api-Key", "s3cret")
	if err != nil || strings.Contains(fmt.Sprintf("%v %#v", first, first), "s3cret") {
		t.Fatalf("the secret can be printed, or: %v", err)
	}
	for _, c := range [][3]string{
		{"x_api.key", "s3cret", "twice"},
		{"Mandat_Agent", "s3cret", "set for each call"},
		{"content-length", "s3cret", "set for each call"},
		{"Host", "s3cret", "set for each call"},
		{"Mcp-Session-Id", "s3cret", "set for each call"},
		{"X-Key: s3cret", "a", "a name such as"},
		{"", "s3cret", "a name such as"},
		{"X-Key", "s3cret\r\nMandat-Agent: a", "one line"},
		{"Authorization", "", "one line"},
	} {
		if _, err := first.WithToken(c[0], c[1]); err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%q: %v", c, err)
		}
	}
}
