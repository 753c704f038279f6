package strictjson

import (
	"bytes"
	"fmt"
)

// MaxDepth bounds nesting. Several common parsers give up soon after it.
const MaxDepth = 64

var errTooDeep = fmt.Errorf("the JSON is nested more than %d levels deep", MaxDepth)

// CheckDepth is the limit on nesting alone, for JSON that another parser reads
// next. It allocates nothing, and leaves what is malformed to that parser.
func CheckDepth(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth {
		return nil
	}
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '}', c == ']':
			depth--
		case c == '{', c == '[':
			if depth++; depth > MaxDepth {
				return errTooDeep
			}
		}
	}
	return nil
}
