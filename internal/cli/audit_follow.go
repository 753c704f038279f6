package cli

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

const followEvery = 300 * time.Millisecond

// follow prints entries in the log's order and then all that come, across restarts of the authority.
func (a *app) follow(ctx context.Context, q event.Query) error {
	c, err := a.operator()
	if err != nil {
		return err
	}
	a.reported = true
	if q.Cursor == "" {
		if q.Follow, err = a.startOfFollowing(ctx, c, q); err != nil {
			return err
		}
	}
	var last event.Page // that was printed
	defer func() {
		if last.Cursor != "" {
			a.noteCursor(last.Cursor)
		}
	}()
	q.Limit = maxListed
	for begun, waiting := false, false; ; {
		page, err := client.Call(ctx, c, event.List, q)
		switch away := errors.Is(err, client.ErrUnreachable) || api.Unavailable.Is(err); {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // an interrupt is how following ends
		case away && begun:
			if !waiting {
				a.notef("waiting: %s\n", err)
			}
		case api.InvalidRequest.Is(err) && begun && q.Cursor != "": // an older replica knows no cursors
			q.Cursor, q.Follow = "", new(last.Tail)
			continue
		case err != nil:
			return err
		default:
			if page.Unindexed > 0 && !begun {
				a.notef("the authority is still indexing %d entries after an upgrade; they will follow\n", page.Unindexed)
			}
			a.noteGaps(page, last)
			if err := a.printFollowed(page.Entries); err != nil {
				return err
			}
			if begun, last, q.Cursor, q.Follow = true, page, page.Cursor, nil; q.Cursor == "" {
				q.Follow = new(page.Tail)
			}
		}
		if waiting = err != nil; page.Next == "" {
			client.Sleep(ctx, followEvery)
		}
	}
}

// startOfFollowing returns the index to follow from. Without a time, that is where the latest page begins.
func (a *app) startOfFollowing(ctx context.Context, c *client.Client, q event.Query) (*int64, error) {
	if !q.Since.IsZero() {
		return new(int64), nil
	}
	latest, err := client.Call(ctx, c, event.List, q)
	if latest.Next != "" {
		a.notef("this begins with the latest %d entries; for more, add --since\n", len(latest.Entries))
	}
	from := latest.Tail
	for _, e := range latest.Entries {
		from = min(from, e.Index)
	}
	return &from, err
}

func (a *app) noteCursor(cursor string) {
	a.notef("to go on from here, give the same filters without --since, and --cursor %s\n", cursor)
}

// noteGaps warns of entries that a reader in the log's order will never get. It tells once of a run of pages that lack some.
func (a *app) noteGaps(page, last event.Page) {
	if page.Removed > 0 && last.Removed == 0 {
		a.notef("warning: retention has removed entries from here on, which may have matched\n")
	}
	r := page.Restored
	if r == nil {
		return
	}
	a.notef("warning: the records were restored at %s, in entry %d; what had come after the restored state is lost", r.Time.Format(timeLayout), r.Index)
	if r.Lost > 0 {
		a.notef(", with the last %d before the cursor, and other entries take those indexes", r.Lost)
	}
	a.notef("\n")
}

func (a *app) printFollowed(entries []event.Entry) error {
	for _, e := range entries {
		if !a.json {
			row := entryRow(e)
			a.printf("%s  %-12s  %-30s  %-12s  %-12s  %s\n", row[0], row[1], row[2], row[3], row[4], row[5])
			continue
		}
		line, err := json.Marshal(e)
		if err == nil {
			_, err = io.WriteString(a.stdout, escapeJSON(line)+"\n")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
