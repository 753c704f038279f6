package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/event"
)

// A page of health reads at most healthPage times healthSample decisions.
const (
	healthPage   = 50
	healthSample = 2000
	healthWindow = time.Hour
	healthTools  = 50
)

// Health describes verifiers, the authority's own among them, by their leases
// and their latest decisions.
func (p Reporter) Health(ctx context.Context, by authority.Requester, q event.HealthQuery) (page event.HealthPage, err error) {
	r, err := p.readWhole(ctx, by, authority.MayLook, q.After)
	if err != nil {
		return page, err
	}
	if err := p.a.Ledger.CatchUp(ctx); err != nil {
		return page, err
	}
	urls, err := p.a.Audiences(r)
	if err != nil {
		return page, err
	}
	_, leases, err := p.leases(r)
	if err != nil {
		return page, err
	}
	if page.OTLP, err = p.otlp(r); err != nil {
		return page, err
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(urls)), func(name string) bool { return name <= q.After })
	if len(names) > healthPage {
		names, page.Next = names[:healthPage], names[healthPage-1]
	}
	for _, name := range names {
		latest, err := r.Timings(name, p.a.Now().Add(-healthWindow).UnixMilli(), healthSample)
		if err != nil {
			return page, err
		}
		h := leases[name]
		if h.Name, h.Audience, h.Tools = name, urls[name], byTool(latest); len(latest) > 0 {
			h.Since = store.Time(latest[len(latest)-1].TimeMS)
		}
		page.Verifiers = append(page.Verifiers, h)
	}
	return page, nil
}

// leases sums up the processes of each verifier that has any.
func (p Reporter) leases(r store.Reader) (store.State, map[string]event.VerifierHealth, error) {
	state, err := r.State()
	if err != nil {
		return state, nil, err
	}
	rows, err := r.Instances()
	byName := map[string]event.VerifierHealth{}
	for _, row := range rows {
		h := byName[row.Name]
		if h.Instances++; p.a.Behind(row, state.Generation) {
			h.Behind++
		}
		h.LeaseAgeMillis, h.LeaseMillis = max(h.LeaseAgeMillis, p.a.Now().UnixMilli()-row.SeenMS), max(h.LeaseMillis, row.LeaseMS)
		byName[row.Name] = h
	}
	return state, byName, err
}

func byTool(decisions []store.Entry) (tools []event.ToolHealth) {
	micros, denied := map[string][]int64{}, map[string]int{}
	for _, d := range decisions {
		if micros[d.Tool] = append(micros[d.Tool], d.Micros); d.Verdict != event.Allowed {
			denied[d.Tool]++
		}
	}
	for tool, taken := range micros {
		slices.Sort(taken)
		rank := func(percent int) int64 { return taken[(len(taken)*percent+99)/100-1] }
		tools = append(tools, event.ToolHealth{
			Tool: tool, Calls: len(taken), Denied: denied[tool], P50Micros: rank(50), P95Micros: rank(95), P99Micros: rank(99),
		})
	}
	slices.SortFunc(tools, func(x, y event.ToolHealth) int { return cmp.Or(y.Calls-x.Calls, cmp.Compare(x.Tool, y.Tool)) })
	return tools[:min(len(tools), healthTools)]
}

// Vitals are the figures behind the authority's metrics.
type Vitals struct {
	Stops   uint64
	Entries int64
	// Queued is at least the number of events that are not in the log yet.
	Queued int64
	// Leases holds, by name, the verifiers that have a process.
	Leases map[string]event.VerifierHealth
	OTLP   *event.OTLPHealth
}

// Vitals reads the figures. They take no right. It fails if the database cannot commit.
func (p Reporter) Vitals(ctx context.Context) (Vitals, error) {
	if err := p.a.CanCommit(ctx); err != nil {
		return Vitals{}, err
	}
	r := p.a.Store.Read(ctx)
	state, leases, err := p.leases(r)
	if err != nil {
		return Vitals{}, err
	}
	vitals := Vitals{Stops: state.Head, Leases: leases}
	if vitals.Entries, err = r.LogSize(); err != nil {
		return vitals, err
	}
	if vitals.OTLP, err = p.otlp(r); err != nil {
		return vitals, err
	}
	first, last, err := r.QueueBounds()
	if first != 0 {
		vitals.Queued = last - first + 1
	}
	return vitals, err
}
