package mcpguard

import (
	"context"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// cancelIfAbandoned deals with a request that nobody waits for any more. Without
// any session, hanging up has told the server.
func (x *exchange) cancelIfAbandoned(req mcpwire.Request) {
	switch c := x.channel; {
	case x.answered || c.kind == stateless:
	case c.kind == inSession: // the client may yet resume it
		c.abandoned.Add(string(req.Message.ID), struct{}{})
	default:
		c.tell(cancelRequest(string(req.Message.ID)))
	}
}

func cancelRequest(id string) *mcpwire.Message { return mcpwire.NewCancellation(jsontext.Value(id)) }

func (c *channel) cancelTask(id string) *mcpwire.Message {
	return mcpwire.NewRequest("tasks/cancel", c.taskParams.Load().With("taskId", mcpwire.JSON(id)))
}

// cancelAll cancels the work that has outlived its exchange. To end the session
// is not enough: the official Go SDK then waits for the tools that run.
func (c *channel) cancelAll() {
	var cancellations []*mcpwire.Message
	for _, id := range c.abandoned.Keys() {
		cancellations = append(cancellations, cancelRequest(id))
	}
	for _, id := range c.tasks.Keys() {
		if running, _ := c.tasks.Peek(id); running {
			cancellations = append(cancellations, c.cancelTask(id))
		}
	}
	c.tell(cancellations...)
}

// tell ignores the answers, since the work may have ended unseen.
func (c *channel) tell(cancellations ...*mcpwire.Message) {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	from := mcpwire.Request{Header: http.Header{}, Owner: c.owner()}
	var sending errgroup.Group
	sending.SetLimit(maxCancelling)
	for _, m := range cancellations {
		sending.Go(func() error {
			_, err := mcpwire.Ask(ctx, c.server, from.WithMessage(m))
			return err
		})
	}
	_ = sending.Wait()
}
