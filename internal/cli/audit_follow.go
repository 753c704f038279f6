package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

const (
	followEvery = 300 * time.Millisecond
	// followTimeout is when to ask again. A replica that is frozen or cut off closes no connection.
	followTimeout = 30 * time.Second
)

// followedPage leaves its entries as they came, since JSON Lines need no more.
type followedPage struct {
	event.Page
	Entries []jsontext.Value `json:"entries"`
}

// follower prints entries in the log's order, across restarts of the authority.
type follower struct {
	*app
	// file keeps the cursor, if it is set.
	file cursorFile
	// forever waits for more entries at the end.
	forever bool
	last    event.Page // that was printed
}

func (f *follower) run(ctx context.Context, q event.Query) error {
	c, err := f.operator()
	if err != nil {
		return err
	}
	f.reported = true
	if err := f.begin(ctx, c, &q); err != nil {
		return err
	}
	defer func() {
		if f.last.Cursor != "" && f.file == "" {
			f.noteCursor(f.last.Cursor)
		}
	}()
	// The authority works on the next page while one is printed.
	pages := make(chan followedPage)
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error {
		defer close(pages)
		return f.fetch(ctx, c, q, pages)
	})
	both.Go(func() error {
		for page := range pages {
			if err := f.print(page); err != nil {
				return err
			}
		}
		return nil
	})
	return both.Wait()
}

func (f *follower) fetch(ctx context.Context, c *client.Client, q event.Query, pages chan<- followedPage) error {
	q.Limit = maxListed
	var tail int64
	for begun, waiting := false, false; ; {
		page, err := fetchFollowed(ctx, c, q)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // an interrupt is how following ends
		case isAway(err) && f.forever && (begun || f.file != ""): // a service may start before the authority
			if !waiting {
				f.notef("waiting: %s\n", err)
			}
		case api.InvalidRequest.Is(err) && begun && q.Cursor != "": // an older replica knows no cursors
			q.Cursor, q.Follow = "", new(tail)
			continue
		case err != nil:
			return err
		case f.file != "" && page.Cursor == "" && !begun:
			return failf("the authority gives no cursors").withHint("upgrade it, or leave out --cursor-file")
		default:
			if page.Unindexed > 0 && !begun {
				f.notef("the authority is still indexing %d entries after an upgrade; they will follow\n", page.Unindexed)
			}
			select {
			case pages <- page:
			case <-ctx.Done():
			}
			if page.Next == "" && !f.forever {
				return nil
			}
			if begun, tail, q.Cursor, q.Follow = true, page.Tail, page.Cursor, nil; q.Cursor == "" {
				q.Follow = new(page.Tail)
			}
		}
		if waiting = err != nil; page.Next == "" {
			client.Sleep(ctx, followEvery)
		}
	}
}

func fetchFollowed(ctx context.Context, c *client.Client, q event.Query) (followedPage, error) {
	ctx, cancel := context.WithTimeout(ctx, followTimeout)
	defer cancel()
	return client.Call(ctx, c, api.Route[event.Query, followedPage](event.List), q)
}

// isAway reports whether asking again may help.
func isAway(err error) bool {
	refusal, refused := errors.AsType[*api.Error](err)
	return errors.Is(err, client.ErrUnreachable) || (refused && (refusal.Status == http.StatusTooManyRequests || refusal.Status >= http.StatusInternalServerError))
}

// begin says where to start: at a cursor, at a time, for a new file at the first entry, and else at the latest page.
func (f *follower) begin(ctx context.Context, c *client.Client, q *event.Query) (err error) {
	if f.file != "" {
		if q.Cursor, err = f.file.read(); err != nil {
			return err
		}
		if err := endTornLine(f.stdout); err != nil {
			return err
		}
	}
	switch {
	case q.Cursor != "":
		q.Since = time.Time{} // a span back from now would skip what came meanwhile
		return nil
	case f.file != "" || !q.Since.IsZero():
		q.Follow = new(int64)
		return nil
	}
	latest, err := client.Call(ctx, c, event.List, *q)
	if latest.Next != "" {
		f.notef("this begins with the latest %d entries; for more, add --since\n", len(latest.Entries))
	}
	from := latest.Tail
	for _, e := range latest.Entries {
		from = min(from, e.Index)
	}
	q.Follow = &from
	return err
}

// print writes a page, and only then its cursor.
func (f *follower) print(page followedPage) error {
	f.noteGaps(page.Page, f.last)
	for _, text := range page.Entries {
		line, err := f.line(text)
		if err != nil {
			return err
		}
		// A pipe takes a short write whole, so each line has its own.
		if _, err := fmt.Fprintln(f.stdout, line); err != nil {
			return err
		}
	}
	if f.file != "" && page.Cursor != "" && page.Cursor != f.last.Cursor {
		if err := f.file.write(page.Cursor, f.stdout); err != nil {
			return err
		}
	}
	f.last = page.Page
	return nil
}

func (f *follower) line(entry jsontext.Value) (string, error) {
	if f.json {
		if bytes.IndexByte(entry, '\n') >= 0 { // a proxy may have indented it
			_ = entry.Compact() // it has been parsed
		}
		return escapeJSON(entry), nil
	}
	var e event.Entry
	err := json.Unmarshal(entry, &e)
	row := entryRow(e)
	return terminal.Line(fmt.Sprintf("%s  %-12s  %-30s  %-12s  %-12s  %s", row[0], row[1], row[2], row[3], row[4], row[5])), err
}

func (a *app) noteCursor(cursor string) {
	a.notef("to go on from here, give the same filters without --since, and --cursor %s\n", cursor)
}

// noteGaps warns of entries that a reader in the log's order will never get. It tells once of a run of pages that lack some.
func (a *app) noteGaps(page, last event.Page) {
	if page.Removed > 0 && last.Removed == 0 {
		a.notef("warning: retention has removed entries from here on, which may have matched: %d before entry %d, and perhaps more after it\n", page.Removed, page.Tail)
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
