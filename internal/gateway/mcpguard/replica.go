package mcpguard

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// A replica puts its mark and the time in its sessions' ids, so that another can
// tell them from those that a restart has lost.
type replica struct {
	mark    string
	started time.Time
	warning rate.Sometimes
}

func newReplica() *replica {
	return &replica{mark: rand.Text()[:8], started: time.Now(), warning: rate.Sometimes{Interval: time.Minute}}
}

func (r *replica) newSessionID() string {
	return fmt.Sprintf("%s_%d_%s", r.mark, time.Now().UnixMilli(), rand.Text())
}

// isAnothers reports a session that another replica opened while this one ran.
func (r *replica) isAnothers(session string) bool {
	parts := strings.SplitN(session, "_", 3)
	if len(parts) != 3 || parts[0] == r.mark {
		return false
	}
	opened, err := strconv.ParseInt(parts[1], 10, 64)
	return err == nil && opened > r.started.UnixMilli()
}

// noteUnknown hears of a session that is not here.
func (g *Guard) noteUnknown(session string) {
	if g.replica.isAnothers(session) {
		g.replica.warning.Do(func() {
			g.config.Log.Warn("a request came for an MCP session of another gateway replica, so its client starts anew and loses the server's state: " +
				"make the load balancer sticky, to keep each agent on one replica")
		})
	}
}

// noteLost hears that the server no longer knows a session. It may have been
// upgraded, and may give the ids of old events to another delegation's.
func (c *channel) noteLost() {
	c.outdate()
	c.events.Purge()
	c.guard.lostWarning.Do(func() {
		c.guard.config.Log.Warn("the MCP server lost a session and its state, as in a restart, so a new one is opened")
	})
}
