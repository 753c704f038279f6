package provider

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/mandat/mandat/grant"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

func TestAPermissionWithNoSharedApproverIsWarnedOfOnce(t *testing.T) {
	for _, c := range []struct {
		ceiling, permission string
		warnings            int
	}{
		{"approvals: 1, approvers: subject", "approvals: 1", 1},
		{"cases: [{args: {}}, {confirm: true}]", "approvers: subject", 1},
		{"approvers: group:a", "approvals: 1, approvers: group:b", 1},
		{"approvals: 1, approvers: subject", "", 0},
		{"", "approvals: 1, approvers: subject", 0},
		{"approvers: group:a", "approvers: group:b", 0},
		{"approvers: [subject, operators]", "approvals: 1", 0},
	} {
		var log strings.Builder
		p := &provider{Options: Options{Log: slog.New(slog.NewTextHandler(&log, nil))}}
		if err := yamlfile.Decode([]byte("name: corp\nleads: [boss]\npermissions:\n- grant: {tools: {v/*: {"+c.permission+"}}}"), &p.Config); err != nil {
			t.Fatal(err)
		}
		request, _ := grant.Parse([]byte("tools: {v/t: {" + c.ceiling + "}}"))
		ceiling, err := request.Ceiling()
		s := &Set{named: map[string]*provider{"corp": p}}
		s.WarnOfApprovers("boss", c.ceiling, ceiling)
		s.WarnOfApprovers("boss", c.ceiling, ceiling)
		if err != nil || strings.Count(log.String(), "line=4 lead=boss tools=[v/t]") != c.warnings {
			t.Errorf("%+v: %v, %s", c, err, &log)
		}
	}
}
