package console

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// probe is one request, with a thing in some parameters.
type probe struct {
	route
	mode  args
	where []string
	thing string
	// further is set unless the thing is the first that these parameters get.
	further bool
}

func (r route) signsOut() bool {
	return strings.HasSuffix(r.name, "/sign-out") || strings.HasSuffix(r.name, "/logout")
}

func (p probe) ask(by caller, value string) string {
	a := args{}
	for name, given := range p.mode {
		if thing, own := strings.CutPrefix(given, "own "); own {
			given = by.things[thing]
		}
		a[name] = given
	}
	for _, name := range p.where {
		// Where a number is wanted, a stop goes by that.
		if a[name] = value; name == "{number}" || strings.HasSuffix(name, "#") || (name == "after" && len(p.where) == 1) {
			a[name] = strings.TrimPrefix(value, "stop_")
		}
	}
	return p.send(by, a)
}

// probesOf tries each parameter that makes a difference to a route alone, and the others all at once.
func probesOf(by caller, routes []route) []probe {
	found := make([][]probe, len(routes))
	var group errgroup.Group
	for i, r := range routes {
		if r.modes == nil {
			r.modes = []args{{}}
		}
		group.Go(func() error {
			for _, mode := range r.modes {
				found[i] = append(found[i], probesIn(by, r, mode)...)
			}
			return nil
		})
	}
	_ = group.Wait()
	return slices.Concat(found...)
}

func probesIn(by caller, r route, mode args) []probe {
	try := func(where []string) string { return probe{route: r, mode: mode, where: where}.ask(by, "99") }
	probes := []probe{{route: r, mode: mode}}
	add := func(where, things []string) {
		for i, thing := range things {
			if _, shared := everyones[thing]; len(where) > 0 && (!shared || !r.changes || thing == "connection") {
				probes = append(probes, probe{r, mode, where, thing, i > 0})
			}
		}
	}
	plain, rest := "401", r.params
	if !r.signsOut() {
		plain = try(nil)
	}
	var sift func(names []string)
	sift = func(names []string) {
		switch {
		case len(names) == 0:
		// In a short list each is tried alone, since two may be refused together just as none is.
		case names[0][0] != '{' && (len(names) == 1 || len(r.params) > 12) && same(try(names), plain):
			rest = append(rest, names...)
		case len(names) == 1:
			add(names, thingsFor(r.name+" "+strings.Trim(names[0], "{}#")))
		case names[0][0] == '{':
			sift(names[:1])
			sift(names[1:])
		default:
			sift(names[:len(names)/2])
			sift(names[len(names)/2:])
		}
	}
	if !strings.HasPrefix(plain, "401") && !strings.HasPrefix(plain, "403") { // or she is refused whatever she asks
		rest = nil
		sift(r.params)
	}
	add(rest, []string{"child", "subject"})
	return probes
}

var (
	agents   = []string{"child", "name", "lead", "lead's key", "agent's key", "blocked key", "party", "subject", "shared name", "shared lead"}
	requests = []string{"request", "plan", "planned call", "standing"}
	entries  = slices.Concat([]string{"child", "decision", "stop", "own stop", "passkey"}, requests)
	// takes has what can mean something in a route's parameter, the most telling first. The first match counts.
	takes = []struct {
		where  *regexp.Regexp
		things []string
	}{
		{regexp.MustCompile(`/passkeys\S* (id|name)$`), []string{"passkey", "subject"}},
		{regexp.MustCompile(`/connections/\S* name$`), []string{"connection", "subject"}},
		{regexp.MustCompile(`/(approvals|withdraw)\S* (id|calls\S+|before|after)$| (about|approval)$`), requests},
		{regexp.MustCompile(`/(record|audit)\S* id$`), entries},
		{regexp.MustCompile(`/delegations/\S* (id|delegation\S*)$| after$`), []string{"child", "stop"}},
		{regexp.MustCompile(` number$`), []string{"stop", "own stop"}},
		{regexp.MustCompile(` (subject|by|who)$`), []string{"subject", "lead", "party", "agent's key", "shared lead"}},
		{regexp.MustCompile(` q$`), append(slices.Clip(agents), "intent, argument and reason")},
		{regexp.MustCompile(`/static/| (kind|verdict|tier|list|show|since|until|follow|cursor|reason|verifier|group|provider|other|\w*token|\S+\.tier)$`), []string{"name"}},
		{regexp.MustCompile(` tool$`), []string{"tool", "name"}},
		{regexp.MustCompile(` (target|name|agent|under|did)$`), agents},
	}
)

// thingsFor gives a parameter that it does not know everything.
func thingsFor(where string) []string {
	for _, known := range takes {
		if known.where.MatchString(where) {
			return known.things
		}
	}
	return slices.Concat(agents, entries[1:], []string{"intent, argument and reason", "connection", "tool"})
}

// walk returns each probe's reply, without the value that was sent.
func walk(by caller, probes []probe, things args) map[string]string {
	replies := make([]string, len(probes))
	var group errgroup.Group
	group.SetLimit(16) // a decision that is not found is waited for
	for i, p := range probes {
		group.Go(func() error {
			value := things[p.thing]
			reply := p.ask(by, value)
			if _, shared := everyones[p.thing]; !shared && value != "" {
				echoes := []string{value, "ECHO", url.QueryEscape(value), "ECHO", strings.ReplaceAll(value, ":", "%3a"), "ECHO"}
				if len(value) > 40 {
					echoes = append(echoes, value[:40], "ECHO", value[len(value)-8:], "ECHO")
				}
				reply = strings.NewReplacer(echoes...).Replace(reply)
			}
			replies[i] = reply
			return nil
		})
	}
	_ = group.Wait()
	named := map[string]string{}
	for i, p := range probes {
		named[fmt.Sprintf("%s %v %v = %s", p.name, p.mode, p.where, p.thing)] = replies[i]
	}
	return named
}

// unsteady is the time that is left, what is random in a form or a link, and the size of the whole record.
var unsteady = regexp.MustCompile(`\b\d+[smhd]( \d+[mh])?\b|(state|nonce|code_challenge)=[\w-]+|name="form" value="\w+"|"challenge":"[\w-]+","time":"[^"]+"|"tail":\d+|cur_\w+`)

func steady(reply string) string { return unsteady.ReplaceAllString(reply, "~") }

func same(x, y string) bool {
	return x == y || slices.EqualFunc(strings.Split(x, "\n"), strings.Split(y, "\n"), func(x, y string) bool { return x == y || steady(x) == steady(y) })
}

func differences(before, after map[string]string) (found []string) {
	for _, request := range slices.Sorted(maps.Keys(after)) {
		if x, y := before[request], after[request]; !same(x, y) && !strings.HasPrefix(y, "5") {
			found = append(found, request+": "+difference(steady(x), steady(y)))
		}
	}
	return found
}

func difference(x, y string) string {
	at := 0
	for at < min(len(x), len(y)) && x[at] == y[at] {
		at++
	}
	at = max(at-60, 0)
	return fmt.Sprintf("%.200q became %.200q", x[at:], y[at:])
}
