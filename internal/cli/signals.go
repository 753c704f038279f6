package cli

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// catchSignals returns a command's context. SIGINT and SIGTERM end it, and a
// second one ends the process. SIGHUP has a server reload, and ends the context
// of any other command. It never ends the process: a terminal may send two.
func (a *app) catchSignals(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	switch {
	case isServer(cmd):
		a.hangups = make(chan os.Signal, 1)
		signal.Notify(a.hangups, syscall.SIGHUP)
		// Whatever reads the log may have gone with the terminal.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	case !signal.Ignored(syscall.SIGHUP): // as under nohup
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	return ctx, stop
}

// onHangup runs reload after each SIGHUP, until ctx ends.
func (a *app) onHangup(ctx context.Context, reload func()) {
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-a.hangups:
				reload()
			}
		}
	}()
}

func logReload(log *slog.Logger, what string, err error) {
	if err != nil {
		log.Error("cannot reload "+what+"; what was read before stays in use", "error", err)
		return
	}
	log.Info("reloaded " + what)
}

// readsOnce reports whether a path is standard input or a pipe, which a reload
// would find empty, or wait on.
func readsOnce(path string) bool {
	info, err := os.Stat(path)
	return path == "-" || (err == nil && !info.Mode().IsRegular())
}
