package gateway

import (
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// These bound what one server's commands add to the log, whose disk all share.
const (
	logBurst, logRate = 1 << 20, 32 << 10 // bytes, and bytes a second
	lineCost          = 100               // what the log adds to a line
)

// lineLog puts a command's standard error in the log, where each line says whose it is.
type lineLog struct {
	log     *slog.Logger
	budget  *rate.Limiter
	warning rate.Sometimes
}

func newLineLog(log *slog.Logger) *lineLog {
	return &lineLog{log, rate.NewLimiter(logRate, logBurst), rate.Sometimes{Interval: time.Minute}}
}

func (l *lineLog) Write(data []byte) (int, error) {
	now := time.Now()
	for line := range strings.Lines(string(data)) {
		switch line = strings.TrimRight(line, " \r\n"); {
		case line == "":
		case l.budget.AllowN(now, lineCost+len(line)):
			l.log.Info("stderr", "line", line)
		default:
			l.warning.Do(func() { l.log.Warn("the command floods its standard error, so lines are left out") })
			return len(data), nil
		}
	}
	return len(data), nil
}
