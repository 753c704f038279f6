package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/sys/stat"
	"github.com/mandat/mandat/internal/text/terminal"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/mcpwire"
	"github.com/mandat/mandat/verify"
)

const (
	// maxCallBody is the most that a proof covers, and that --json holds.
	maxCallBody = 32 << 20
	maxRefusal  = 64 << 10
)

type callFlags struct {
	method          string
	bodies, headers []string
	include         bool
	wait            time.Duration
}

func (a *app) callCommand() *cobra.Command {
	var f callFlags
	cmd := &cobra.Command{
		Use:   "call URL",
		Short: "Call a tool: curl with a token and a proof",
		Long: "Call a tool, and print the response's body. Redirects are not followed.\n" +
			"A 401, a 403 or an MCP gateway's denial exits 3. Any other status from 400 up exits 1.",
		Example: "  mandat call --as reader.json https://files.example/report\n" +
			"  mandat call --as payer.json https://pay.example/transfer -d @transfer.json",
		Args: exactly("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			// Habit from curl would otherwise send a GET with no body.
			if a.data != "" && !stat.IsFolder(a.data) {
				return usagef("--data names the authority's folder, not a body").withHint("send a body with -d or --body")
			}
			return a.call(cmd.Context(), args[0], f)
		},
	}
	cmd.Flags().StringVarP(&f.method, "request", "X", "", "the `METHOD` (default GET, or POST with -d)")
	cmd.Flags().StringArrayVarP(&f.bodies, "body", "d", nil, "send `BODY`; @FILE sends a file, and @- standard input")
	cmd.Flags().StringArrayVarP(&f.headers, "header", "H", nil, "add a `HEADER`, as \"Name: value\" (repeatable)")
	cmd.Flags().BoolVarP(&f.include, "include", "i", false, "print the status and headers too")
	cmd.Flags().Var((*span)(&f.wait), "wait", "if the call needs approval, wait this long for it and call again")
	return cmd
}

func (a *app) call(ctx context.Context, url string, f callFlags) error {
	req, err := a.newCall(ctx, url, f)
	if err != nil {
		return err
	}
	holder, err := a.holder(ctx)
	if err != nil {
		return err
	}
	defer holder.release(ctx)
	resp, err := a.send(holder, req, f.wait)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if a.json {
		return a.reportResponse(resp)
	}
	return a.printResponse(resp, f.include)
}

// send makes the call, and once more if it waited for an approval and got it.
func (a *app) send(holder *holder, req *http.Request, wait time.Duration) (*http.Response, error) {
	transport := holder.Client().Transport
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	id := approvalAsked(resp)
	if id == "" && resp.Header.Get(mcpwire.HeaderSession) == "" {
		return resp, nil
	}
	if err = holder.keep(); err == nil && (id == "" || wait <= 0) {
		if holder.ownRoot {
			a.notef("warning: a workload's request for approval or MCP session ends with this command; %s\n", workloadHint)
		}
		return resp, nil
	}
	_ = resp.Body.Close() // nothing in it is needed
	if err == nil {
		err = a.await(req.Context(), holder.Agent, id, wait)
	}
	if err == nil {
		req.Body, err = req.GetBody()
	}
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(req)
}

// approvalAsked returns the approval that a refusal names. Over MCP a refusal is
// in-band, with status 200.
func approvalAsked(resp *http.Response) string {
	if resp.StatusCode != http.StatusForbidden {
		return resp.Header.Get(mcpwire.HeaderApproval)
	}
	return judgeResponse(resp, client.Peek(resp)).Approval
}

func (a *app) newCall(ctx context.Context, url string, f callFlags) (req *http.Request, err error) {
	method, body := http.MethodGet, []byte(nil)
	if len(f.bodies) > 1 {
		return nil, usagef("-d is given more than once").withHint("join a form's fields, as in -d 'a=1&b=2'")
	} else if len(f.bodies) == 1 {
		method, body = http.MethodPost, []byte(f.bodies[0])
	}
	if path, fromFile := strings.CutPrefix(string(body), "@"); fromFile {
		if body, err = a.readFile(ctx, path, maxCallBody); err != nil {
			return nil, fmt.Errorf("read the body: %w", err)
		}
		// JSON is sent as UTF-8, however the file was saved. All else goes as it is.
		if text, err := textfile.Decode(body); err == nil && !isJSON(body) && isJSON(text) && jsontext.Value(text).IsValid() {
			body = text
		}
	}
	req, err = http.NewRequestWithContext(ctx, strings.ToUpper(cmp.Or(f.method, method)), url, bytes.NewReader(body))
	if err != nil && strings.Contains(url, "://") {
		return nil, usagef("%v", err)
	}
	if err != nil || req.URL.Host == "" || (req.URL.Scheme != "http" && req.URL.Scheme != "https") {
		return nil, usagef("the URL must start with http:// or https://")
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, usagef("-H needs the form \"Name: value\"")
		}
		req.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if len(body) > 0 && req.Header["Content-Type"] == nil {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		if isJSON(body) {
			req.Header.Set("Content-Type", "application/json")
		}
	}
	return req, nil
}

func isJSON(body []byte) bool {
	kind := jsontext.Value(body).Kind()
	return (kind == '{' || kind == '[') && bytes.IndexByte(body, 0) < 0
}

func (a *app) printResponse(resp *http.Response, include bool) error {
	if include {
		a.printf("%s %s\n", resp.Proto, resp.Status)
		for _, name := range slices.Sorted(maps.Keys(resp.Header)) {
			for _, value := range resp.Header[name] {
				a.printf("%s: %s\n", name, value)
			}
		}
		a.printf("\n")
	}
	if resp.StatusCode >= http.StatusBadRequest && !include {
		if verdict := judgeResponse(resp, client.Peek(resp)); verdict.Reason != "" {
			return verdict
		}
	}
	var start bytes.Buffer
	if err := a.copyOut(io.MultiReader(io.TeeReader(io.LimitReader(resp.Body, maxRefusal), &start), resp.Body)); err != nil {
		return fmt.Errorf("the response was cut short: %w", err)
	}
	if verdict := judgeResponse(resp, start.Bytes()); verdict != nil {
		return verdict
	}
	return nil
}

// copyOut streams a body: byte for byte to a pipe or file, escaped to a terminal.
func (a *app) copyOut(body io.Reader) error {
	if isTerminal(a.stdout) {
		return terminal.Copy(a.stdout, body)
	}
	_, err := io.Copy(a.stdout, body)
	return err
}

func (a *app) reportResponse(resp *http.Response) error {
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxCallBody+1))
	if err != nil {
		return fmt.Errorf("the response was cut short: %w", err)
	}
	if len(body) > maxCallBody {
		return failf("the response is over %d bytes", maxCallBody).withHint("leave out --json to stream it")
	}
	result := struct {
		Status  int         `json:"status"`
		Headers http.Header `json:"headers"`
		Body    any         `json:"body,omitzero"`
		Base64  []byte      `json:"body_base64,omitzero"`
		*problem
	}{Status: resp.StatusCode, Headers: resp.Header, problem: judgeResponse(resp, body)}
	switch {
	case strings.Contains(resp.Header.Get("Content-Type"), "json") && jsontext.Value(body).IsValid():
		result.Body = jsontext.Value(body)
	case utf8.Valid(body):
		result.Body = string(body)
	default:
		result.Base64 = body
	}
	if err := a.printJSON(result); err != nil || result.problem == nil {
		return err
	}
	return result.problem
}

// judgeResponse explains an MCP gateway's denial or a status from 400 up, by a
// verifier's words if it can. For any other response it returns nil.
func judgeResponse(resp *http.Response, body []byte) *problem {
	if message, err := mcpwire.Parse(body); err == nil {
		if r, refused := message.Refusal(); refused {
			p := refusef("%s", r.Message)
			if r.Reason == string(verify.ReasonUnavailable) {
				p = failf("%s", r.Message)
			}
			p.Reason, p.Hint, p.Decision, p.Approval, p.URL = r.Reason, r.Hint, r.Decision, r.Approval, r.URL
			return p
		}
	}
	if resp.StatusCode < http.StatusBadRequest {
		return nil
	}
	p := failf("the tool answered %s", resp.Status)
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		p = refusef("%s", p.Message)
	}
	var said problem
	if json.Unmarshal(body, &said) == nil && said.Reason != "" && said.Message != "" {
		said.exit, said.Code = p.exit, p.Code
		return &said
	}
	return p
}
