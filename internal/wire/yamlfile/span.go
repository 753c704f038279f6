package yamlfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Span is a duration in a file of settings.
type Span time.Duration

// UnmarshalYAML reads it with [ParseSpan].
func (s *Span) UnmarshalYAML(node *yaml.Node) error {
	d, err := ParseSpan(node.Value)
	if *s = Span(d); err != nil {
		return fmt.Errorf("line %d: %.40q is not a duration: %w", node.Line, node.Value, err)
	}
	return nil
}

// ParseSpan reads a duration that is not negative, and also takes whole days, such as 90d.
func ParseSpan(text string) (time.Duration, error) {
	text = strings.TrimSpace(text)
	d, err := time.ParseDuration(text)
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16)
		d = time.Duration(days) * 24 * time.Hour //nolint:gosec // it has 16 bits
	}
	if err != nil || d < 0 {
		return 0, errors.New("write a span such as 90m, 12h or 30d")
	}
	return d, nil
}
