package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/sys/watch"
)

// catchSignals returns a command's context. SIGINT and SIGTERM end it, and a
// second one ends the process. SIGHUP has a server reload, and ends the context
// of any other command. It never ends the process: a terminal may send two.
func catchSignals(cmd *cobra.Command) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	switch {
	case isServer(cmd):
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		go func() {
			for range hangups {
				watch.Hangup()
			}
		}()
		// Whatever reads the log may have gone with the terminal.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	case !signal.Ignored(syscall.SIGHUP): // as under nohup
		ctx, _ = signal.NotifyContext(ctx, syscall.SIGHUP)
	}
	return ctx, stop
}
