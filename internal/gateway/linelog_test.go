package gateway

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfLinesIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log := newLineLog(slog.New(slog.NewTextHandler(&out, nil)))
		for range 100 {
			_, _ = log.Write(bytes.Repeat([]byte("y\n"), 16<<10))
		}
		time.Sleep(time.Second)
		_, _ = log.Write([]byte("later\r\n"))
		if got := out.String(); len(got) > logBurst || strings.Count(got, "floods") != 1 || !strings.HasSuffix(got, "line=later\n") {
			t.Errorf("%d bytes, which end in %s", len(got), got[max(0, len(got)-300):])
		}
	})
}
