package report

import (
	"testing"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/event"
)

func TestAToolFilterIsNoPattern(t *testing.T) {
	if _, err := new(Reporter).newSearch(store.Reader{}, event.Query{Tool: "files/*"}); !api.InvalidRequest.Is(err) {
		t.Errorf("got %v", err)
	}
}
