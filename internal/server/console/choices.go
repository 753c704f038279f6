package console

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/wording"
)

// choices are the consent page's controls, by which a person allows less than a grant.
type choices struct {
	Tools, Scopes, Tiers, Times []*option
	// Groups has the Tools again, by their limits.
	Groups      []tickGroup
	Excluded    []string
	HasPatterns bool
}

type option struct {
	Field, Value, Text string
	On                 bool
}

type tickGroup struct {
	wording.Limits
	Tools []*option
}

var tierWords = [...]string{
	grant.Read:     "Only read",
	grant.Write:    "Read and change",
	grant.Critical: "Read, change, destroy and spend",
}

var shorterTimes = [...]time.Duration{30 * display.Day, 7 * display.Day, display.Day, 8 * time.Hour, time.Hour, 15 * time.Minute}

// choicesOf starts with the whole grant chosen.
func choicesOf(g grant.Grant) (c choices) {
	held, excluded := wording.Tools(g)
	for _, group := range held {
		first := len(c.Tools)
		for _, id := range group.IDs {
			// A place is shorter than an id, and a grant can have thousands.
			c.Tools = append(c.Tools, &option{"tool", strconv.Itoa(len(c.Tools)), id, true})
			c.HasPatterns = c.HasPatterns || strings.HasSuffix(id, "*")
		}
		c.Groups = append(c.Groups, tickGroup{group.Limits, c.Tools[first:]})
	}
	for _, scope := range g.Scope() {
		c.Scopes = append(c.Scopes, &option{"scope", scope, scope, true})
	}
	for tier := g.Tier(); tier >= grant.Read; tier-- {
		c.Tiers = append(c.Tiers, &option{"tier", tier.String(), tierWords[tier], tier == g.Tier()})
	}
	for i, d := range append([]time.Duration{g.TTL()}, shorterTimes[:]...) {
		if i == 0 || d < g.TTL() {
			c.Times = append(c.Times, &option{"ttl", strconv.Itoa(int(d.Seconds())) + "s", display.SpanInFull(d), i == 0})
		}
	}
	c.Excluded = excluded
	return c
}

// read takes from a form only what the page offered.
func (c choices) read(form url.Values) {
	sent := map[[2]string]bool{}
	for field, values := range form {
		for _, value := range values {
			sent[[2]string{field, value}] = true
		}
	}
	for _, item := range slices.Concat(c.Tools, c.Scopes, c.Tiers, c.Times) {
		item.On = sent[[2]string{item.Field, item.Value}]
	}
}

func (c choices) untickTools() {
	for _, tool := range c.Tools {
		tool.On = false
	}
}

// request asks for what is chosen.
func (c choices) request() (request grant.Request, err error) {
	tier, ttl := chosen(c.Tiers), chosen(c.Times)
	if len(tier) != 1 || len(ttl) != 1 {
		return request, api.InvalidRequest.Errorf("the form does not have one of the tiers and one of the times that the page offered")
	}
	tools, patterns := map[string]any{}, []string{}
	for _, tool := range c.Tools {
		if prefix, isPattern := strings.CutSuffix(tool.Text, "*"); tool.On && isPattern {
			patterns = append(patterns, prefix)
		}
	}
	for _, tool := range c.Tools {
		if tool.On {
			tools[tool.Text] = struct{}{}
		} else if slices.ContainsFunc(patterns, func(prefix string) bool { return strings.HasPrefix(tool.Text, prefix) }) {
			tools[tool.Text] = map[string]any{"cases": []any{}} // or the pattern would bring it back
		}
	}
	text, err := json.Marshal(map[string]any{"tools": tools, "scope": chosen(c.Scopes), "tier": tier[0], "ttl": ttl[0]})
	if err == nil {
		err = request.UnmarshalJSON(text)
	}
	return request, err
}

func chosen(all []*option) (values []string) {
	for _, item := range all {
		if item.On {
			values = append(values, item.Value)
		}
	}
	return values
}
