package draft

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/wire/wording"
)

const (
	maxHosts     = 64
	maxHostBytes = 300
	// So many URLs at one host make their common path more than chance.
	clearlyCommon = 8
)

// hosts generalises URLs. A host's folder has its origin for a volume.
type hosts struct {
	byOrigin map[string]*folder
	tooMany  bool
}

var urlStart = lazy.Regexp(`^[A-Za-z][A-Za-z0-9+.-]*://\S*$`)

func (*hosts) resembles(text string) bool { return urlStart().MatchString(text) }

var plainSegment = lazy.Regexp(`^[\w.~-]+$`)

// splitURL returns a URL's origin and its path, up to the first id.
func splitURL(j judge, text string, value jsontext.Value) (page folder, whole, ok bool) {
	u, err := url.Parse(text)
	if err != nil || len(u.Host) > maxHostBytes {
		return page, false, false
	}
	page.volume = u.Scheme + "://" + lowerASCII(u.Host)
	all := strings.Split(strings.TrimPrefix(u.Path, "/"), "/")
	page.segments = all
	page = page.cut(maxSegments).cutAt(func(segment string) bool {
		return !plainSegment().MatchString(segment) || idSegment().MatchString(segment) || isUnwritable(segment)
	})
	return page, len(page.segments) == len(all), j.passes("url_under", page.volume, value) && !looksSecret(page.volume)
}

func (f folder) url() string { return strings.Join(append([]string{f.volume}, f.segments...), "/") }

func (h *hosts) add(l *learner, text string, value jsontext.Value) bool {
	if h.tooMany {
		return true
	}
	page, whole, ok := splitURL(l.judge, text, value)
	if !ok {
		return false
	}
	if whole { // the last segment is the page, and may be a webhook's secret
		page = page.cut(len(page.segments) - 1)
	}
	if h.byOrigin == nil {
		h.byOrigin = map[string]*folder{}
	}
	known := entry(h.byOrigin, page.volume)
	if known.n == 0 {
		*known = page.clone()
		h.tooMany = len(h.byOrigin) > maxHosts || !l.take(len(page.url())+16*maxSegments)
	}
	// Unlike a Windows path, a URL's keeps its letter case.
	shared := folder{segments: known.segments}.shared(folder{segments: page.segments})
	known.segments, known.n = known.segments[:shared], known.n+1
	return true
}

func (h *hosts) rule() Rule {
	if h.tooMany {
		return Rule{Why: "the URLs are at too many hosts to list"}
	}
	var bases []string
	n, why := 0, "the hosts of %s"
	for _, origin := range slices.Sorted(maps.Keys(h.byOrigin)) {
		base := *h.byOrigin[origin]
		if base.n < clearlyCommon {
			base = base.cut(0)
		} else if len(base.segments) > 0 {
			why = "the hosts of %s, and a path where many share it"
		}
		bases, n = append(bases, base.url()), n+base.n
	}
	return Rule{Limits: []Limit{limit("url_under", bases, why, wording.Count(n, "URL"))}}
}

// domains generalises mail addresses.
type domains struct {
	seen    []string
	n       int
	tooMany bool
}

var (
	address = lazy.Regexp(`^[^/:@\n]+@[\w-]+(\.[\w-]+)*\.[A-Za-z][\w-]+(>?$|>?[,;])`)
	// Anyone can get an address at these.
	publicDomain = lazy.Regexp(`^(gmail|googlemail|outlook|hotmail|live|yahoo|icloud|me|aol|proton|protonmail|gmx|qq|163|yandex|mail)\.[a-z.]{2,6}$`)
)

func (*domains) resembles(text string) bool { return address().MatchString(text) }

func domainOf(j judge, text string, value jsontext.Value) (string, bool) {
	_, domain, _ := strings.Cut(lowerASCII(text), "@")
	return strings.Clone(domain), len(domain) <= maxHostBytes && j.passes("email_domain", domain, value) && !looksSecret(domain)
}

func (d *domains) add(l *learner, text string, value jsontext.Value) bool {
	if d.tooMany {
		return true
	}
	domain, ok := domainOf(l.judge, text, value)
	if !ok {
		return false
	}
	if d.n++; !slices.Contains(d.seen, domain) {
		d.seen = append(d.seen, domain)
		d.tooMany = len(d.seen) > maxHosts || !l.take(len(domain)+16)
	}
	return true
}

func (d *domains) public() []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(d.seen)), func(domain string) bool { return !publicDomain().MatchString(domain) })
}

func (d *domains) rule() Rule {
	if d.tooMany {
		return Rule{Why: "the addresses are at too many domains to list"}
	}
	l := limit("email_domain", slices.Sorted(slices.Values(d.seen)), "the domains of %s", wording.Count(d.n, "value"))
	if public := d.public(); len(public) > 0 {
		l.Why += "; ANYONE can get an address at " + strings.Join(public, " or ")
	}
	return Rule{Limits: []Limit{l}}
}
