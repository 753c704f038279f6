package mcpguard

import (
	"strings"
	"unicode"

	"github.com/mandat/mandat/internal/gateway/relay"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// metaOnward is the key of _meta that gives a server its onward URL.
const metaOnward = "mandat/onward"

// withOnward gives a request its hop's URL, if the grant has one for the tool.
func (x *exchange) withOnward(req mcpwire.Request) (mcpwire.Request, error) {
	if x.call.Tool == "" {
		return req, nil
	}
	url, err := x.guard.config.Relay.Open(x.caller)
	if url != "" {
		req.Header.Set(relay.Header, url)
		req.Message = req.Message.WithParam("_meta", req.Message.Meta().With(metaOnward, mcpwire.JSON(url)).Value())
	}
	return req, err
}

// withoutOnward removes what a server could take for the gateway's URL. It refuses
// nothing, since a server that is itself a client may pass on its whole _meta.
func withoutOnward(m *mcpwire.Message) *mcpwire.Message {
	for part, body := range map[string]mcpwire.Object{"params": m.Params, "result": m.Result} {
		for name := range body {
			if letters(name) != "meta" { // Pydantic, for one, also fills _meta from "meta"
				continue
			}
			meta := body.Object(name)
			before := len(meta)
			for key := range meta {
				if letters(key) == "mandatonward" {
					delete(meta, key)
				}
			}
			if len(meta) < before {
				body = body.With(name, meta.Value())
				m = m.With(part, body.Value())
			}
		}
	}
	return m
}

// letters is what is left of a name for a server that ignores case and punctuation.
func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return r
	}, strictjson.Fold(name))
}

// hideOnward keeps onward URLs from clients, who would get one in an HTTP client's
// error. With onward_ttl that can be in a later answer, and to another caller.
func hideOnward(m *mcpwire.Message) *mcpwire.Message {
	if !relay.HasSecret(m.Bytes()) {
		return m
	}
	hidden, _ := mcpwire.Parse(relay.Hide(m.Bytes())) // only letters within strings have changed
	return hidden
}
