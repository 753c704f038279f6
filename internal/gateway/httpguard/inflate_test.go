package httpguard

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/intake"
)

func packed[W io.WriteCloser](text string, newWriter func(io.Writer) W) string {
	var out bytes.Buffer
	w := newWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func gzipped(text string) string { return packed(text, gzip.NewWriter) }

func zstdWith(window int) func(io.Writer) *zstd.Encoder {
	return func(to io.Writer) *zstd.Encoder {
		w, _ := zstd.NewWriter(to, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1))
		return w
	}
}

func TestEachCodingIsSearchedAndJudged(t *testing.T) {
	open, narrow := start(t, anything, "", mirror), start(t, limited, "", mirror)
	padding := strings.Repeat("x", 5000) // the limit on a body is 1000
	for coding, pack := range map[string]func(string) string{
		"gzip":    gzipped,
		"deflate": func(text string) string { return packed(text, zlib.NewWriter) },
		"br":      func(text string) string { return packed(text, brotli.NewWriter) },
		"ZSTD":    func(text string) string { return packed(text, zstdWith(8<<20)) },
	} {
		post, encoded := func(text string) string { return "POST / " + pack(text) }, "\nContent-Encoding: "+coding
		open.expect(t, []exchange{
			{post("a=1"), asForm + encoded, 200, pack("a=1")},
			{post("a=" + padding), asForm + encoded, 200, pack("a=" + padding)},
			{post(`["` + padding + `"]`), asJSON + encoded, 200, ""},
			{post(`{"a":1}`)[:15], asJSON + encoded, 200, ""},
			{`POST / {"not":"compressed"}`, asJSON + encoded, 200, ""},
			{post(`{"\u005fmethod":"DELETE"}`), asJSON + encoded, 403, "change the method"},
			{post(`{"a":"` + padding + `","_method":"DELETE"}`), asJSON + encoded, 403, "change the method"},
			{post("a=" + padding + "&_method=DELETE"), asForm + encoded, 403, "change the method"},
			{post("_method=DELETE"), asForm + "\nContent-Encoding: other" + encoded, 403, "change the method"},
			{post(pack("_method=DELETE")), asForm + encoded + encoded, 403, ""},
			{post(strings.Repeat(padding, 4)), asForm + encoded, 403, "inflates to over 16000 bytes"},
			{"PUT / " + pack(strings.Repeat(padding, 4)), asJSON + encoded, 200, ""},
		})
		narrow.expect(t, []exchange{
			{post(`{"to":"bob"}`), asJSON + encoded, 200, ""},
			{post(`{"to":"eve"}`), asJSON + encoded, 403, "not the allowed"},
			{post(`{"to":"bob"}`), asJSON + encoded + ", other", 403, "cannot be read"},
			{post(`{"to":"bob","a":"` + padding + `"}`), asJSON + encoded, 403, "cannot be read"},
		})
	}
	open.expect(t, []exchange{{"POST / \x01\x02", asJSON + "\nContent-Encoding: snappy", 200, ""}})
}

func openAs(owner, mediaType, coding, sent string) (*content, error) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(sent))
	r.Header.Set("Content-Type", mediaType)
	r.Header.Set("Content-Encoding", coding)
	body := intake.Hold(nil, r, intake.NewRoom(32<<10), 32<<10)
	body.Owner = owner
	return openContent(r, body, toolsfile.Reads{})
}

func TestWhatOnlyAServerCouldInflateIsRefused(t *testing.T) {
	named := packed(strings.Repeat("a=1&", 99)+"_method=DELETE", func(to io.Writer) *gzip.Writer {
		w := gzip.NewWriter(to)
		w.Name = strings.Repeat("n", maxGzipName)
		return w
	})
	long := strings.Repeat("x", 200<<10)
	for name, c := range map[string]struct{ owner, coding, sent string }{
		"a long name":            {"lead", "gzip", named},
		"in a second member":     {"lead", "gzip", gzipped("a=1&") + named},
		"after a long member":    {"lead", "gzip", gzipped(long) + named},
		"a wide window":          {"lead", "zstd", packed(long, zstdWith(2*maxWindow))},
		"a stranger's long text": {"", "gzip", gzipped(long)},
	} {
		if _, err := openAs(c.owner, formType, c.coding, c.sent); !errors.Is(err, errUnsearched) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBytesThatAreAlsoJSONAreNotJudgedAsInflated(t *testing.T) {
	// A last block of fixed codes starts with a brace, if its first literal is right.
	if c, err := openAs("lead", "application/json", "deflate", "{\x00\x00"); err != nil || len(c.data) != 1 || c.inflated {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestPiecesNeitherHideNorInventAName(t *testing.T) {
	spaces := strings.Repeat(" ", 3*overlapBytes)
	for _, c := range []struct {
		mediaType, before, text string
		want                    error
	}{
		{formType, "a=", "&%5Fmethod=DELETE", errMethodField},
		{formType, "a=", "&" + spaces + "_method" + spaces + "=DELETE", errMethodField},
		{"application/json", `{"a":"`, `","\u005fmethod"` + spaces + `:"DELETE"}`, errMethodField},
		{"multipart/form-data; boundary=b", "", "\r\n" + fmt.Sprintf(onePart, "_method"), errMethodField},
		{formType, "a=", ",http.method=GET,payment_method=card" + spaces, nil},
	} {
		for _, edge := range []int{pieceBytes - 2*overlapBytes, pieceBytes} {
			for at := edge - 24; at <= edge; at++ {
				piece := content{label: labelOf(http.Header{"Content-Type": {c.mediaType}})}
				piece.formats = piece.formatsFor(http.MethodPost, toolsfile.Reads{})
				text := c.before + strings.Repeat("y", at-len(c.before)) + c.text
				if err := piece.searchInPieces(strings.NewReader(text), 1<<20); !errors.Is(err, c.want) {
					t.Fatalf("%.40q at %d: %v", c.text, at, err)
				}
			}
		}
	}
}
