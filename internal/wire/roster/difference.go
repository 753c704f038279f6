package roster

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/wire/api"
)

// Difference returns a line for each value that a change takes away ("- ") or
// brings ("+ "), such as `+ grant.tier: "read"`.
func Difference(c api.Change) (lines []string) {
	before, after := fields(c.Before), fields(c.After)
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, path := range slices.Sorted(maps.Keys(either)) {
		if before[path] == after[path] || path == "kind" || path == "name" {
			continue
		}
		if value, had := before[path]; had {
			lines = append(lines, "- "+path+": "+value)
		}
		if value, has := after[path]; has {
			lines = append(lines, "+ "+path+": "+value)
		}
	}
	return lines
}

func fields(e *api.Enrolment) map[string]string {
	flat := map[string]string{}
	if e != nil {
		encoded, _ := json.Marshal(e) // it was decoded from JSON
		flatten(flat, "", encoded)
	}
	return flat
}

func flatten(into map[string]string, path string, value jsontext.Value) {
	var members map[string]jsontext.Value
	if json.Unmarshal(value, &members) != nil || len(members) == 0 {
		into[path] = string(value)
		return
	}
	if path != "" {
		path += "."
	}
	for name, member := range members {
		flatten(into, path+name, member)
	}
}
