package yamlfile

import (
	"strings"
	"testing"
	"time"
)

func TestASpanTakesDaysAsAFlagDoes(t *testing.T) {
	var file struct {
		Expire Span `yaml:"expire"`
	}
	for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, `" 90m"`: 90 * time.Minute, "0": 0} {
		if err := Decode([]byte("expire: "+text), &file); err != nil || time.Duration(file.Expire) != want {
			t.Errorf("%s: got %v, %v", text, time.Duration(file.Expire), err)
		}
	}
	for _, text := range []string{"15", "-1h", "1.5d", "[1h]"} {
		if err := Decode([]byte("\nexpire: "+text), &file); err == nil || !strings.Contains(err.Error(), "line 2") || !strings.Contains(err.Error(), "such as 90m") {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
