package client

import (
	"context"
	"time"
)

// firstHedge is far above an ordinary answer's time. Each later wait is twice as long.
const firstHedge = time.Second

// hedge returns the first real answer. A replica that is frozen or cut off
// closes no connection, so only its silence tells. The earlier copies stay open:
// to give up on a replica that is merely slow would waste its work.
func (c *Client) hedge(ctx context.Context, r Request) ([]byte, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		body []byte
		err  error
	}
	answers := make(chan answer, attempts)
	send := func() {
		body, err := c.once(ctx, r)
		answers <- answer{body, err}
	}
	go send()
	silence := time.NewTimer(firstHedge)
	defer silence.Stop()
	for sent, failed := 1, 0; ; {
		select {
		case a := <-answers:
			if failed++; !isTransient(a.err) || failed == sent {
				return a.body, a.err
			}
		case <-silence.C:
			go send()
			if sent++; sent < attempts {
				silence.Reset(firstHedge << (sent - 1))
			}
		}
	}
}
