package yamlfile

import (
	"fmt"
	"strings"
	"testing"
)

type file struct {
	Grants map[string]*Grant `yaml:"grants"`
	Args   Object            `yaml:"args"`
	Any    any               `yaml:"any"`
}

func lines(count int, line func(i int) string) string {
	var text strings.Builder
	for i := range count {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func TestShapesThatTakeTooMuchAreRefusedFirst(t *testing.T) {
	doubling := lines(30, func(i int) string { return fmt.Sprintf("- &a%d [*a%d, *a%[2]d]", i+1, i) })
	for text, want := range map[string]string{
		"grants:\n a:\n  " + strings.Repeat("? ", 9000) + "a": "nested more than 100",
		"any: &a [*a]":                "nested more than 100",
		strings.Repeat("[", MaxBytes): "exceeded max depth",
		"any:\n- &a0 " + strings.Repeat("a", 1000) + "\n" + doubling:         "aliases written out",
		strings.Repeat("any: 1\n", 20000):                                    `line 2: the key "any" is repeated`,
		"any: 1\n---\n" + strings.Repeat("any: 1\n", 20000):                  "second YAML document",
		lines(maxKeys+1, func(i int) string { return fmt.Sprint(i, ": 1") }): "more than 50000 keys",
	} {
		if err := Decode([]byte(text), new(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %.100v, want %q", text, err, want)
		}
	}
}

func TestOrdinaryShapesPass(t *testing.T) {
	for _, text := range []string{
		"args: " + strings.Repeat("{a: ", 64) + "1" + strings.Repeat("}", 64),
		"grants:\n  a: &g {scope: [read]}\n" + lines(1000, func(i int) string { return fmt.Sprintf("  a%d: *g", i) }),
		"any: [&a {b: 1}, {<<: *a, b: 2}]\n---\n",
	} {
		if err := Decode([]byte(text), new(file)); err != nil {
			t.Errorf("%.30q: %v", text, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("grants:\n  a: &g {scope: [read], tools: {v/t: {}}}\n  b: *g\nargs: {a: [1.5, null, x]}\nany: {<<: {a: 1}}\n---\n")
	f.Fuzz(func(_ *testing.T, text string) { _ = Decode([]byte(text), new(file)) })
}
