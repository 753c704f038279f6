package console

import (
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/wire/event"
)

type verifier struct{ event.VerifierHealth }

// Silence is the longest that one of its processes has gone without a sync.
func (v verifier) Silence() time.Duration { return time.Duration(v.LeaseAgeMillis) * time.Millisecond }

// State sums up its health. A healthy process syncs five times in a lease.
func (v verifier) State() string {
	switch {
	case v.Name == authority.HostVerifier:
		return "built-in"
	case v.Instances == 0:
		return "offline"
	case v.LeaseAgeMillis > v.LeaseMillis/2:
		return "silent"
	case v.Behind > 0:
		return "behind"
	}
	return "healthy"
}

func (c *Console) verifiers(v *visit) error {
	health, err := c.reports.Health(v.ctx, v.by, event.HealthQuery{After: v.field("after")})
	if err != nil {
		return err
	}
	all := make([]verifier, len(health.Verifiers))
	for i, h := range health.Verifiers {
		all[i] = verifier{h}
	}
	return c.show(v, page{Name: "verifiers", Title: "Verifiers", Section: "verifiers", Refresh: 2 * usualRefresh}, struct {
		Verifiers []verifier
		Pager     pager
		OTLP      *event.OTLPHealth
	}{all, newPager(v, health.Next), health.OTLP})
}
