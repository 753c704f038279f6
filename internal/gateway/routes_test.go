package gateway

import "testing"

func TestFind(t *testing.T) {
	routes := &table{routes: []route{{name: "unknown"}}}
	for name, audience := range map[string]string{
		"root": "https://a.example", "files": "https://a.example/files", "inner": "https://a.example/files/v2",
		"b": "https://b.example/shared", "c": "https://c.example/shared", "c8": "https://c.example:8443/shared", "v6": "http://[::1]:81/shared",
	} {
		routes.routes = append(routes.routes, route{name: name, place: placeOf(audience), server: &server{}})
	}
	routes.routes = append(routes.routes, route{name: "broken twin", place: placeOf("https://a.example/files")})
	for _, c := range [][3]string{
		{"a.example", "/", "root"},
		{"a.example", "/files", "files"},
		{"a.example", "/files/v2/x", "inner"},
		{"a.example", "/files/v22", "files"},
		{"a.example", "/files/../shared", "files"},
		{"a.example", "/files%2Fv2", "root"},
		{"a.example", "//files", "root"},
		{"a.example", "/Files", "root"},
		{"a.example", "/shared", "root"},
		{"a.example", "/unknown/mcp", "root"},
		{"B.example:443", "/shared/x", "b"},
		{"b.example:8080", "/shared/x", "b"},
		{"c.example", "/shared", "c"},
		{"c.example:8443", "/shared", "c8"},
		{"[::1]:81", "/shared", "v6"},
		{"10.0.0.7:8471", "/files/x", "files"},
		{"10.0.0.7:8471", "/shared", ""},
	} {
		got := ""
		if to := routes.find(c[0], c[1]); to != nil {
			got = to.name
		}
		if got != c[2] {
			t.Errorf("%s%s went to %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
