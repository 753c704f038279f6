// Echoserver is the example tool server, written with echo. See ../README.md.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/verify"
)

func main() {
	credential := flag.String("as", "bank.json", "the file from \"mandat verifier add\"")
	listen := flag.String("listen", "127.0.0.1:8471", "the address to listen on")
	flag.Parse()
	if err := run(*credential, *listen); err != nil {
		log.Fatal(err)
	}
}

func run(credential, listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	v, err := verify.New(ctx, verify.Config{Credential: credential})
	if err != nil {
		return err
	}
	defer v.Close() // or the next stop waits for this process's lease to end

	e := echo.New()
	e.HideBanner = true

	// The net/http middleware works as it is.
	e.GET("/balance", func(c echo.Context) error {
		caller, _ := verify.FromContext(c.Request().Context())
		return c.JSON(http.StatusOK, echo.Map{"balance": 1200, "agent": caller.Agent, "subject": caller.Subject, "hops": len(caller.Chain()) - 1})
	}, echo.WrapMiddleware(v.RequireTier(grant.Read, "bank:read")))

	// Or a handler makes the check itself.
	e.POST("/transfer", func(c echo.Context) error {
		args, err := io.ReadAll(http.MaxBytesReader(c.Response(), c.Request().Body, 1<<20))
		if err != nil {
			return echo.ErrBadRequest
		}
		caller, err := v.Check(c.Request(), verify.Call{Tool: "transfer", Tier: grant.Critical, Args: args})
		if err != nil {
			verify.WriteError(c.Response(), err)
			return nil
		}
		return c.JSON(http.StatusOK, echo.Map{"transferred": json.RawMessage(caller.Args), "decision": caller.Decision})
	})

	context.AfterFunc(ctx, func() { _ = e.Close() })
	if err := e.Start(listen); ctx.Err() == nil {
		return err
	}
	return nil
}
