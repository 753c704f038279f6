package wording

import (
	"fmt"
	"strings"
	"time"
)

// Count returns "1 thing" or "n things".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Remaining returns the time until end, as "8h", "1h5m" or "40s".
func Remaining(end time.Time) string {
	left := max(time.Until(end), 0)
	if left < time.Minute {
		return left.Round(time.Second).String()
	}
	text := strings.TrimSuffix(left.Round(time.Minute).String(), "0s")
	return strings.Replace(text, "h0m", "h", 1)
}
