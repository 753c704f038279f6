package gateway

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

func TestOnlyListedOriginsMayRead(t *testing.T) {
	const listed = "https://app.example"
	generous := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Add("Access-Control-Allow-Origin", "*")
		w.Header().Add("Access-Control-Allow-Credentials", "true")
		w.WriteHeader(http.StatusTeapot)
	})
	for _, c := range []struct {
		list           []string
		method, origin string
		status         int
		allowed        []string
	}{
		{[]string{listed}, http.MethodOptions, listed, http.StatusNoContent, []string{listed}},
		{[]string{listed}, http.MethodPost, listed, http.StatusTeapot, []string{listed}},
		{[]string{listed}, http.MethodOptions, listed + ".evil.example", http.StatusTeapot, nil},
		{[]string{listed}, http.MethodPost, "null", http.StatusTeapot, nil},
		{nil, http.MethodOptions, listed, http.StatusTeapot, []string{"*"}},
	} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(c.method, "/", http.NoBody)
		r.Header = http.Header{"Origin": {c.origin}, "Access-Control-Request-Method": {"PUT"}}
		serveOrigins(c.list, generous, w, r, false)
		header := w.Result().Header
		cookies := header.Get("Access-Control-Allow-Credentials") != ""
		if w.Code != c.status || !slices.Equal(header["Access-Control-Allow-Origin"], c.allowed) || cookies != (c.list == nil) {
			t.Errorf("%+v: got %d %v", c, w.Code, header)
		}
	}
}
