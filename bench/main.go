// Bench measures Mandat against its targets, and beside two peers.
//
// Costs are in V, the CPU time of one ed25519.Verify, which is measured in turn
// with each piece of work, so that a ratio holds on a busy or a different
// machine. docs/performance.md gives the method. It runs on Linux and macOS.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// run is one run's settings and results.
type run struct {
	ctx      context.Context
	dir      string
	binary   string
	npm      string
	postgres string // the URL that the part under way uses, or "" for SQLite
	profiles string
	scale    float64

	figures  []figure
	cleanups []func()
}

type part struct {
	name    string
	measure func(*run)
}

// alsoOnPostgres names the parts with targets for Postgres. Without -postgres they run on one of their own too.
var alsoOnPostgres = []string{"record", "exchange", "upkeep", "budgets", "statements"}

var parts = []part{
	{"check", (*run).check},
	{"record", (*run).record},
	{"exchange", (*run).exchange},
	{"upkeep", (*run).upkeep},
	{"budgets", (*run).budgets},
	{"stop", (*run).stop},
	{"closes", (*run).closes},
	{"statements", (*run).statements},
	{"gateway", (*run).gateway},
	{"mcp", (*run).mcp},
	{"stdio", (*run).stdio},
	{"servers", (*run).servers},
	{"hook", (*run).hook},
}

func main() {
	if role := os.Getenv(roleVariable); role != "" {
		os.Exit(playRole(role))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := (&run{ctx: ctx}).main()
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (r *run) main() (err error) {
	only := flag.String("only", "check,record,exchange,upkeep,budgets,stop,closes,statements,gateway,mcp,stdio,servers,hook", "measure these `PARTS`")
	chart := flag.String("chart", "", "draw the check beside its peers in the SVG `FILE`")
	soak := flag.Duration("soak", 0, "instead, run a mixed load for this long")
	flag.Float64Var(&r.scale, "scale", 1, "multiply the agents and the stops by this")
	flag.StringVar(&r.binary, "mandat", "bin/mandat", "the `BINARY` whose hook is timed")
	flag.StringVar(&r.npm, "npm", "bench/npm", "the `DIR` in which mcp-proxy is installed")
	postgres := flag.String("postgres", "", "make and drop databases in the Postgres at `URL`, in place of SQLite; \"own\" starts one, and \"none\" measures only SQLite")
	flag.StringVar(&r.profiles, "profile", "", "write a CPU profile of each measured process to `DIR`; the figures of that run are then unreliable")
	flag.Parse()
	if r.scale <= 0 || flag.NArg() > 0 {
		return errors.New("-scale must be above zero, and there are no arguments")
	}
	var chosen []part
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(parts, func(p part) bool { return p.name == name })
		if i < 0 {
			return fmt.Errorf("-only: there is no part %q", name)
		}
		chosen = append(chosen, parts[i])
	}
	if *soak > 0 {
		chosen = []part{{"soak", func(r *run) { r.soak(*soak) }}}
	}
	for _, p := range chosen {
		stores := []string{*postgres}
		if *postgres == "" && slices.Contains(alsoOnPostgres, p.name) {
			stores = append(stores, ownPostgres)
		}
		for _, store := range stores {
			if failed := r.measure(p, store); failed != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", p.name, failed))
			}
		}
	}
	r.print(os.Stdout)
	if err == nil && *chart != "" {
		err = r.draw(*chart)
	}
	return err
}

// measure runs one part in a folder of its own, and cleans up after it.
func (r *run) measure(p part, postgres string) (err error) {
	began := time.Now()
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
		r.cleanups = nil
		debug.FreeOSMemory()
		fmt.Fprintf(os.Stderr, "%s took %.0f s\n", p.name, time.Since(began).Seconds())
	}()
	defer catch(&err)
	ok(r.ctx.Err())
	dir := must(os.MkdirTemp("", "mandat-bench-"))
	r.dir = dir
	r.cleanup(func() { _ = os.RemoveAll(dir) })
	switch r.postgres = postgres; postgres {
	case ownPostgres:
		r.postgres = r.startPostgres()
	case noPostgres:
		r.postgres = ""
	}
	p.measure(r)
	return nil
}

func (r *run) cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// scaled returns how many agents or stops stand for n.
func (r *run) scaled(n int) int { return max(int(float64(n)*r.scale), 1) }

// failure ends a part: no figure is reported for work that failed.
type failure struct{ error }

func ok(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err = cause.error
	default:
		panic(cause)
	}
}
