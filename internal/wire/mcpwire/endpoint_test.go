package mcpwire

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestARedirectKeepsTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/mcp" {
			http.Redirect(w, r, "http://"+r.Host+"/mcp/", http.StatusTemporaryRedirect)
			return
		}
		fmt.Fprint(w, `{"id":1,"result":{}}`)
	}))
	defer server.Close()
	ping := Request{Header: http.Header{}}.WithMessage(NewRequest(Ping, nil))
	if reply, err := Ask(t.Context(), Endpoint{server.URL + "/mcp", server.Client().Transport}, ping); err != nil || reply.Message.Result == nil {
		t.Errorf("got %+v, %v", reply, err)
	}
}
