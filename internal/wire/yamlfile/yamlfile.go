// Package yamlfile reads an operator's settings file strictly, as people save it.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/textfile"
)

// MaxBytes is far above any file written by hand.
const MaxBytes = 4 << 20

// The library's messages name Go types, which mean nothing to a file's author.
var (
	unknownField = lazy.Regexp(`field (\S+) not found in type (.*)`)
	wrongType    = lazy.Regexp("cannot unmarshal !!(\\w+)(?: `.*`)? into (.*)")
	kinds        = map[string]string{"seq": "a list", "map": "a mapping", "str": "text", "bool": "true or false"}
)

// Read decodes the one YAML or JSON document in a file. Unknown and repeated
// keys are errors.
func Read(path string, into any) error {
	text, err := textfile.Read(path, MaxBytes)
	if err != nil {
		return err
	}
	if err := Decode(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode is Read for a file's bytes.
func Decode(data []byte, into any) error {
	text, err := textfile.Decode(data)
	if err != nil {
		return err
	}
	if err := checkDocument(text); err != nil {
		return err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err = decoder.Decode(into)
	if _, wrong := errors.AsType[*yaml.TypeError](err); wrong {
		return Reword(err, into)
	}
	return explain(err, text)
}

// Reword words an error from decoding into a value as [Decode] does.
func Reword(err error, into any) error {
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return errors.New(reword(wrong.Errors[0], reflect.TypeOf(into)))
	}
	return err
}

func checkDocument(text []byte) error {
	var document, more yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		return explain(err, text)
	}
	if err := decoder.Decode(&more); !errors.Is(err, io.EOF) && (err != nil || more.Content[0].ShortTag() != "!!null") {
		return errors.New("there is a second YAML document, after \"---\"")
	}
	return new(shape).check(&document, 0)
}

func explain(err error, text []byte) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the file is empty")
	}
	return errors.New(strings.TrimPrefix(err.Error(), "yaml: ") + advice(err, text))
}

func reword(message string, file reflect.Type) string {
	if m := wrongType().FindStringSubmatch(message); m != nil {
		want := "a mapping"
		switch into := m[2]; {
		case strings.HasPrefix(into, "[]"):
			want = "a list, such as [a, b]"
		case into == "string":
			want = kinds["str"]
		case into == "bool":
			want = kinds["bool"]
		case strings.Contains(into, "int") && !strings.Contains(into, "interface"):
			want = "a whole number"
		}
		return strings.Replace(message, m[0], "expected "+want, 1)
	}
	if m := unknownField().FindStringSubmatch(message); m != nil {
		return strings.Replace(message, m[0], fmt.Sprintf("unknown key %q; the keys here are %s", m[1], strings.Join(keysOf(file, m[2]), ", ")), 1)
	}
	return message
}

// keysOf returns the keys of the struct with that name, looking in and below t.
func keysOf(t reflect.Type, name string) (keys []string) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return keysOf(t.Elem(), name)
	case reflect.Struct:
		for field := range t.Fields() {
			switch key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
			case key == "-", key == "" && option != "inline":
			case t.String() != name:
				if below := keysOf(field.Type, name); below != nil {
					return below
				}
			case key == "":
				keys = append(keys, keysOf(field.Type, field.Type.String())...)
			default:
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// advice names the usual causes of a syntax error.
func advice(err error, text []byte) string {
	switch {
	case bytes.Contains(text, []byte("\n\t")):
		return " (indent with spaces: YAML allows no tabs there)"
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return " (remove the Markdown fence around the file)"
	case bytes.ContainsAny(text, "\u00a0“”‘’"):
		return " (the file has no-break spaces or curly quotes, as from a word processor)"
	case bytes.Contains(text, []byte("/{")), bytes.Contains(text, []byte("${")) && strings.Contains(err.Error(), "did not find expected"):
		return " (inside { } or [ ], put text that has braces in quotes)"
	}
	return ""
}

// CheckVersion accepts the first version of a format, stated or not.
func CheckVersion(version int) error {
	if version != 0 && version != 1 {
		return fmt.Errorf("the file has version %d, and this mandat reads only version 1", version)
	}
	return nil
}
