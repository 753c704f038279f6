package policy

import (
	"bytes"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/strictjson"
)

// arguments holds a call's arguments twice: as rules see them, and as they were
// sent, so that those which no rule sets reach the tool unchanged.
type arguments struct {
	raw       map[string]jsontext.Value // nil if they are no JSON object
	values    map[string]any            // parsed on first use
	ambiguous []string
	modified  bool
}

// maxTokens bounds the lists and objects that rules see, which take many times
// their size in memory. An argument that does not fit fails the rules that use it.
const maxTokens = 250_000

var errNoObject = errors.New("the arguments are not a JSON object")

func parseArguments(text []byte) *arguments {
	args := &arguments{raw: map[string]jsontext.Value{}}
	if len(bytes.TrimSpace(text)) > 0 && json.Unmarshal(text, &args.raw) != nil {
		args.raw = nil
	}
	return args
}

// value is a lazy CEL variable.
func (a *arguments) value() any {
	if a.raw == nil {
		return types.WrapErr(errNoObject)
	}
	if a.values == nil {
		a.values = make(map[string]any, len(a.raw))
		room := maxTokens
		for _, name := range slices.Sorted(maps.Keys(a.raw)) {
			var value any
			if tokens, fits := measure(a.raw[name], room); fits && json.Unmarshal(a.raw[name], &value, exactNumbers) == nil {
				room -= tokens
			} else {
				value = types.NewErr("the argument is too large")
			}
			a.values[name] = value
		}
		for _, name := range a.ambiguous {
			a.values[name] = types.NewErr("the argument has no single reading")
		}
	}
	return a.values
}

// measure counts the tokens of valid JSON, up to the room that is left for them.
func measure(value jsontext.Value, room int) (tokens int, fits bool) {
	if kind := value.Kind(); kind != '{' && kind != '[' {
		return 0, true
	}
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value)); tokens <= room && decoder.StackDepth() < strictjson.MaxDepth; tokens++ {
		if _, err := decoder.ReadToken(); err != nil {
			return tokens, true
		}
	}
	return tokens, false
}

// exactNumbers reads whole numbers as ints. A number that a double would change
// becomes an error, which denies in any rule that looks at it.
var exactNumbers = json.WithUnmarshalers(json.UnmarshalFromFunc(func(d *jsontext.Decoder, into *any) error {
	if d.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := d.ReadValue()
	if whole, notWhole := strconv.ParseInt(string(raw), 10, 64); notWhole == nil {
		*into = whole
	} else if double, exact := strictjson.Double(string(raw)); exact {
		*into = double
	} else {
		*into = types.NewErr("the number cannot be held exactly")
	}
	return err
}))

func (a *arguments) modify(r rule, variables map[string]any) error {
	if a.raw == nil {
		return errNoObject
	}
	changes := map[string]jsontext.Value{}
	for name, program := range r.set {
		value, err := eval(program, variables)
		if err != nil {
			return err
		}
		plain, err := native(value)
		if err != nil {
			return err
		}
		if changes[name], err = json.Marshal(plain, json.Deterministic(true)); err != nil {
			return err
		}
	}
	// A tool that ignores case would take "Force" for the "force" that a rule removed.
	for name := range a.raw {
		for _, removed := range r.Remove {
			if strictjson.Fold(name) == strictjson.Fold(removed) {
				delete(a.raw, name)
			}
		}
	}
	maps.Copy(a.raw, changes)
	a.values, a.modified = nil, true
	variables["args"] = a.value // CEL replaces a lazy variable by its result
	return nil
}

func (a *arguments) encode() ([]byte, error) { return json.Marshal(a.raw, json.Deterministic(true)) }

// native converts a CEL value to what JSON can hold.
func native(value ref.Val) (any, error) {
	switch v := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String:
		return v.Value(), nil
	case traits.Mapper:
		object := map[string]any{}
		for keys := v.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			name, err := key.ConvertToNative(reflect.TypeFor[string]())
			if err != nil {
				return nil, err
			}
			if object[name.(string)], err = native(v.Get(key)); err != nil {
				return nil, err
			}
		}
		return object, nil
	case traits.Lister:
		list := []any{}
		for items := v.Iterator(); items.HasNext() == types.True; {
			item, err := native(items.Next())
			if err != nil {
				return nil, err
			}
			list = append(list, item)
		}
		return list, nil
	}
	return nil, errors.New("the value has no JSON form")
}
