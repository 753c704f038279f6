package backup

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// frozen is a backup of version 1, unpacked. Every later release must read it.
const frozen = `{"format":"mandat-backup","version":1,"schema":5,"taken":"2026-01-01T00:00:00Z"}
{"table":"t","columns":["a","b","c","d"]}
[9007199254740993,"é\n",{"base64":"AP8="},null]
{"sha256":"d81576e7bc5806e150bb59561c8aa157d6f659faf4913e077938dc7842846917"}
`

func pack(text string) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return file.Bytes()
}

func read(file []byte) (got string, err error) {
	r, err := NewReader(bytes.NewReader(file))
	if err != nil {
		return "", err
	}
	note := func(value any) error { got += fmt.Sprint(value); return nil }
	_, err = r.Each(func(t Table) error { return note(t) }, func(row []any) error { return note(row) })
	return got, err
}

func TestTheFormatIsStable(t *testing.T) {
	var file bytes.Buffer
	w := NewWriter(&file, 5, time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	w.Table(Table{"t", []string{"a", "b", "c", "d"}})
	err := w.Row([]any{int64(1<<53 + 1), "é\n", []byte{0, 255}, nil})
	summary, closing := w.Close()
	if err := errors.Join(err, closing); err != nil || !strings.Contains(frozen, summary.SHA256) {
		t.Errorf("%+v, %v", summary, err)
	}
	for _, file := range [][]byte{file.Bytes(), pack(frozen)} {
		if got, err := read(file); err != nil || got != "{t [a b c d]}[9007199254740993 é\n [0 255] <nil>]" {
			t.Errorf("%q, %v", got, err)
		}
	}
}

func TestDamageIsNoticed(t *testing.T) {
	good := pack(frozen)
	for length := range good {
		if _, err := read(good[:length]); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", length, len(good))
		}
	}
	for _, c := range []struct {
		file []byte
		want string
	}{
		{pack(strings.Replace(frozen, "993", "992", 1)), "damaged"},
		{pack(strings.Replace(frozen, `"schema":5`, `"schema":4`, 1)), "damaged"},
		{pack(strings.Replace(frozen, ",null", "", 1)), "damaged"},
		{pack(strings.Split(frozen, `{"sha256`)[0]), "cut short"},
		{pack(frozen + frozen), "damaged"},
		{pack(strings.Replace(frozen, `"version":1`, `"version":2`, 1)), "upgrade mandat"},
		{pack("SQLite format 3"), "not a file from"},
		{[]byte(frozen), "unpacked"},
	} {
		if _, err := read(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAWideLineIsNotBuilt(t *testing.T) {
	header, table := strings.Split(frozen, "\n")[0], strings.Split(frozen, "\n")[1]
	for _, line := range []string{"[" + strings.Repeat(`"ab",`, 100_000) + "1]", `{"columns":[` + strings.Repeat(`"ab",`, 100_000) + `"a"]}`} {
		file := pack(header + "\n" + table + "\n" + line + "\n")
		allocations := testing.AllocsPerRun(1, func() {
			if got, err := read(file); !errors.Is(err, ErrDamaged) || len(got) > len(table) {
				t.Errorf("%.20q: %v", got, err)
			}
		})
		if allocations > 1000 {
			t.Errorf("%.20q took %v allocations", line, allocations)
		}
	}
}

// FuzzRow holds decodeRow against another parser.
func FuzzRow(f *testing.F) {
	f.Add(strings.Split(frozen, "\n")[2][1:], uint8(4))
	f.Fuzz(func(t *testing.T, line string, width uint8) {
		var cells []json.RawMessage
		row := []byte("[" + line)
		if _, ok := decodeRow(row, int(width)); ok && (json.Unmarshal(row, &cells) != nil || len(cells) != int(width)) {
			t.Fatalf("%q passed for %d cells", line, width)
		}
	})
}
