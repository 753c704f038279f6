package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

const clean = "name: Zoë 🙂 \uFFFD\ntier: read\n"

func asUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestEverySpellingGivesTheSameText(t *testing.T) {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	for name, saved := range map[string]string{
		"clean":             clean,
		"mark":              byteOrderMark + clean,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":          asUTF16(byteOrderMark+crlf, binary.LittleEndian),
		"UTF-16BE":          asUTF16(byteOrderMark+clean, binary.BigEndian),
		"UTF-16LE, no mark": asUTF16(clean, binary.LittleEndian),
		"UTF-16BE, no mark": asUTF16(crlf, binary.BigEndian),
	} {
		if got, err := Decode([]byte(saved)); err != nil || string(got) != clean {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		got, err := io.ReadAll(Stream(strings.NewReader(saved)))
		if err != nil || strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(got)) != clean {
			t.Errorf("%s as a stream: got %q, %v", name, got, err)
		}
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for saved, cause := range map[string]string{
		"a\nZo\xeb\n":                   "line 2 is not valid UTF-8",
		"ab\nc\x00":                     "line 2 has a NUL",
		"\xff\xfe\x00\x00a\x00\x00\x00": "UTF-32",
		"\xff\xfea\x00b":                "half a character",
		"\xff\xfe\x00\xd8a\x00":         "lone surrogate",
		"a\x00\x00\xd8":                 "lone surrogate",
		"\x00a\xdc\x00\xdc\x00":         "lone surrogate",
	} {
		if _, err := Decode([]byte(saved)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", saved, err, cause)
		}
	}
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "grant.yaml")
	if _, err := Read(path, 3); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	if err := os.WriteFile(path, []byte("a\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := Read(path, 3); err != nil || string(got) != "a\n" {
		t.Errorf("at the limit: %q, %v", got, err)
	}
	if _, err := Read(path, 2); err == nil || !strings.Contains(err.Error(), "larger than 2 bytes") {
		t.Errorf("past the limit: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(byteOrderMark + clean))
	f.Add([]byte(asUTF16(clean, binary.LittleEndian)))
	f.Fuzz(func(t *testing.T, data []byte) {
		text, err := Decode(data)
		if err != nil {
			return
		}
		if again, err := Decode(text); err != nil || !utf8.Valid(text) || !bytes.Equal(again, text) {
			t.Fatalf("%q decodes to %q, then to %q, %v", data, text, again, err)
		}
	})
}
