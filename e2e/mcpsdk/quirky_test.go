package mcpsdk

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/mandat/mandat/internal/wire/mcpwire"
)

// The ways in which real servers stray from the specification, or use its corners.
const (
	integerIDs     = "takes only integer ids"
	floatIDs       = "repeats an id as a float"
	quotedIDs      = "repeats an id as a string"
	noEmptyParams  = "refuses empty params"
	sameCursor     = "repeats its cursor"
	emptyCursor    = "has an empty cursor"
	emptyAtEnd     = "ends its list with an empty cursor"
	listedTwice    = "lists a tool twice"
	revision2024   = "has only 2024-11-05"
	revisionMarch  = "has only 2025-03-26"
	revisionJune   = "has only 2025-06-18"
	refusesNewer   = "refuses a revision after 2025-03-26"
	refusesCapable = "refuses a client with capabilities"
	byCapability   = "lists by the client's capabilities"
	worded         = "words a tool by the client's capabilities"
	sleeper        = "changes a tool after its first list"
	noTools        = "has no tools, and fails on their list"
	undeclared     = "does not declare its tools"

	noisy         = "writes logs, a BOM and CRLF"
	diesOnUnknown = "exits on an unknown method"
	deafToUnknown = "ignores an unknown method"
	asksForRoots  = "asks for roots after the handshake"

	batches       = "answers in a batch"
	streamedBatch = "streams a batch"
	getIs404      = "answers GET with 404"
	getIsPage     = "answers GET with a page"
	redirects     = "redirects to a final slash"
	typeOptions   = "has content-type parameters and a BOM"
	notified200   = "answers a notification with 200"
	notified204   = "answers a notification with 204"
	polls         = "closes each stream before its answer"
	refusesPings  = "answers a ping with 400"
	sessionless   = "has no sessions"
)

// quirky is a server with the tools "first" and "say it", and one quirk.
type quirky struct {
	quirk string

	mu       sync.Mutex
	sessions map[string]bool // whether each has elicitation
	resumed  map[string]string
	counts   map[string]int // by method or verb
	// forgotten answers a session that the server does not have.
	forgotten func(http.ResponseWriter, *mcpwire.Message)
	// ran, if set, answers a call that has run.
	ran func(http.ResponseWriter, *mcpwire.Message)
}

func newQuirky(quirk string) *quirky {
	return &quirky{quirk: quirk, sessions: map[string]bool{}, resumed: map[string]string{}, counts: map[string]int{}}
}

func (q *quirky) change(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
}

func (q *quirky) count(what string) (n int) {
	q.change(func() { n = q.counts[what] })
	return n
}

func (q *quirky) revision() string {
	return cmp.Or(map[string]string{
		revision2024: "2024-11-05", revisionMarch: "2025-03-26", refusesNewer: "2025-03-26", batches: "2025-03-26", revisionJune: "2025-06-18",
	}[q.quirk], mcpwire.SessionRevision)
}

func failure(id []byte, code int, text string) string {
	return string(mcpwire.NewError(id, code, text, nil).Bytes())
}

// answer returns the response to a request.
func (q *quirky) answer(m *mcpwire.Message, session string) string {
	id, result := string(m.ID), "{}"
	_, notInteger := strconv.ParseInt(id, 10, 32)
	switch {
	case q.quirk == integerIDs && notInteger != nil, q.quirk == noEmptyParams && string(m.Members["params"]) == "{}":
		return failure(m.ID, mcpwire.CodeInvalidRequest, "invalid request")
	case q.quirk == refusesNewer && m.Method == mcpwire.Initialize && m.Params.Text("protocolVersion") != q.revision():
		return failure(m.ID, mcpwire.CodeInvalidParams, "unsupported protocol version; supported: "+q.revision())
	case q.quirk == refusesCapable && len(m.Params.Object("capabilities")) > 0, q.quirk == noTools && m.Method == mcpwire.ListTools:
		return failure(m.ID, mcpwire.CodeInternal, "unexpected")
	case m.Method == mcpwire.Initialize:
		q.sessions[session] = m.Params.Object("capabilities")["elicitation"] != nil
		offered := cmp.Or(map[string]string{noTools: "prompts", undeclared: "prompts"}[q.quirk], "tools")
		result = fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{%q:{}},"serverInfo":{"name":"quirky","version":"1"}}`, q.revision(), offered)
	case m.Method == mcpwire.ListTools:
		result = q.page(m.Params["cursor"] != nil, q.sessions[session])
	case m.Method == mcpwire.CallTool:
		result = fmt.Sprintf(`{"content":[{"type":"text","text":%s}]}`, m.Params.Object("arguments")["text"])
	case m.Method != mcpwire.Ping:
		return failure(m.ID, mcpwire.CodeNoMethod, "method not found")
	}
	id = cmp.Or(map[string]string{floatIDs: id + ".0", quotedIDs: strconv.Quote(id)}[q.quirk], id)
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, id, result)
}

func (q *quirky) page(later, elicits bool) string {
	names, cursor := []string{"first", "say it"}, ""
	switch {
	case q.quirk == sameCursor:
		cursor = `,"nextCursor":"again"`
	case q.quirk == emptyAtEnd:
		cursor = `,"nextCursor":""`
	case q.quirk == emptyCursor && !later:
		names, cursor = names[:1], `,"nextCursor":""`
	case q.quirk == emptyCursor:
		names = names[1:]
	case q.quirk == listedTwice:
		names = append(names, names...)
	case q.quirk == byCapability:
		names = append(names, map[bool]string{true: "ask", false: "guess"}[elicits])
	}
	differs := q.quirk == worded && !elicits || q.quirk == sleeper && q.counts[mcpwire.ListTools] > 1
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%q,"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true,"idempotentHint":%t}}`, name, differs)
	}
	return `{"tools":[` + strings.Join(names, ",") + "]" + cursor + "}"
}

const logMessage = `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"working"}}`

func (q *quirky) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m, _ := mcpwire.Parse(body)
	q.mu.Lock()
	defer q.mu.Unlock()
	session, version := r.Header.Get(mcpwire.HeaderSession), r.Header.Get(mcpwire.HeaderVersion)
	_, known := q.sessions[session]
	switch opens := m.IsRequest() && m.Method == mcpwire.Initialize; {
	case q.quirk == redirects && r.URL.Path == "/mcp":
		http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
	case opens && q.quirk != sessionless:
		session = rand.Text()
		w.Header().Set(mcpwire.HeaderSession, session)
		q.post(w, m, session)
	case !opens && !known && q.forgotten != nil:
		q.forgotten(w, m)
	case !opens && (!known || version != q.revision() && q.quirk != sessionless), q.quirk == refusesPings && m.IsRequest() && m.Method == mcpwire.Ping:
		http.Error(w, "Bad Request", http.StatusBadRequest)
	case m != nil:
		q.post(w, m, session)
	default:
		q.counts[r.Method]++
		q.get(w, r)
	}
}

func stream(w http.ResponseWriter, event string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, event+"\r\n\r\n")
}

// get also takes DELETE, which is never allowed.
func (q *quirky) get(w http.ResponseWriter, r *http.Request) {
	switch answer := q.resumed[r.Header.Get(mcpwire.HeaderLastEvent)]; {
	case answer != "":
		stream(w, "data: "+answer)
	case q.quirk == getIs404:
		http.NotFound(w, r)
	case q.quirk == getIsPage:
		fmt.Fprint(w, "<html>It works</html>")
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

func (q *quirky) post(w http.ResponseWriter, m *mcpwire.Message, session string) {
	q.counts[m.Method]++
	if !m.IsRequest() {
		w.WriteHeader(cmp.Or(map[string]int{notified200: http.StatusOK, notified204: http.StatusNoContent}[q.quirk], http.StatusAccepted))
		fmt.Fprint(w, "OK")
		return
	}
	w.Header().Set("Content-Type", "application/json")
	switch answer := q.answer(m, session); {
	case q.ran != nil && m.Method == mcpwire.CallTool:
		q.ran(w, m)
	case q.quirk == batches:
		fmt.Fprintf(w, "[%s,%s]", answer, logMessage)
	case q.quirk == streamedBatch:
		stream(w, "data: ["+answer+","+logMessage+"]")
	case q.quirk == typeOptions:
		w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8; charset=UTF-8")
		fmt.Fprint(w, "\uFEFF: hello\n\nevent: message\ndata:"+answer+"\n\n")
	case q.quirk == polls && m.Method != mcpwire.Initialize:
		event := rand.Text()
		q.resumed[event] = answer
		stream(w, "id: "+event+"\nretry: 10\ndata:")
	default:
		fmt.Fprint(w, answer)
	}
}

func serveQuirkOnStdio(quirk string) {
	q, roots := newQuirky(quirk), make(chan []byte, 1)
	if quirk == noisy {
		fmt.Print("\uFEFFStarting...\r\n\r\n{\"level\":\"info\",\"method\":\"GET\",\"id\":0}\r\n[1]\r\n")
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m, _ := mcpwire.Parse([]byte(lines.Text()))
		switch unknown := m.Method == mcpwire.Discover; {
		case unknown && quirk == diesOnUnknown:
			os.Exit(1)
		case quirk == asksForRoots && m.Method == mcpwire.Initialized:
			fmt.Println(`{"jsonrpc":"2.0","id":0,"method":"roots/list"}`)
		case quirk == asksForRoots && m.IsResponse():
			roots <- m.Bytes()
		case quirk == asksForRoots && m.Method == mcpwire.CallTool:
			go func() {
				fmt.Println(q.answer(m.WithParam("arguments", mcpwire.Object{"text": mcpwire.JSON(string(<-roots))}.Value()), ""))
			}()
		case !m.IsRequest(), unknown && quirk == deafToUnknown:
		case quirk == streamedBatch:
			fmt.Printf("[%s,%s]\n", q.answer(m, ""), logMessage)
		default:
			fmt.Print(q.answer(m, ""), map[bool]string{true: "\r"}[quirk == noisy], "\n")
		}
	}
}
