package console

import (
	"bytes"
	"cmp"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/wire/api"
)

// page says which file of pages/ to show, and how.
type page struct {
	Name, Title string
	// Section is the item of the menu that the page belongs to.
	Section string
	// Refresh is how often the script fetches the page again, if at all.
	Refresh time.Duration
	// Roomy widens the card of a page that is not an operator's.
	Roomy bool
	// Problem is what went wrong. It gives the status, and the page is then not fetched again.
	Problem *api.Error
	status  int
}

const usualRefresh = 2 * time.Second

// frame is what every template gets. Data is the page's own.
type frame struct {
	page
	Data any
	newcomer

	Host string
	// Inside is set for a page with the menu, and Own if it shows only what is one person's.
	Inside, Own bool
	// OtherView leads an operator from everyone's to their own, or back.
	OtherView  string
	Operator   store.Party
	Person     *provider.Identity
	Token      string
	Outcome    string
	May        struct{ Stop, Approve, Audit bool }
	Pending    int
	AllStopped bool
}

// template parses a page at its first use in a view. To parse all would be most of an authority's start.
func (c *Console) template(name, view string) (*template.Template, error) {
	key := view + "/" + name
	if parsed, known := c.templates.Load(key); known {
		return parsed.(*template.Template), nil
	}
	parsed, err := template.New("frame.html").Funcs(template.FuncMap{
		"base":   func() string { return c.base + view },
		"until":  func(t time.Time) string { return display.Span(t.Sub(c.a.Now())) },
		"span":   display.Span,
		"micros": display.Micros,
		"count":  display.Count,
		"number": display.Number,
		"runs":   display.Runs,
		"short":  display.Short,
		"stamp":  func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	}).ParseFS(files, "pages/shared/*.html", "pages/"+name+".html")
	if err == nil {
		c.templates.Store(key, parsed)
	}
	return parsed, err
}

// show writes nothing if it fails.
func (c *Console) show(v *visit, p page, data any) error {
	if p.Problem != nil {
		p.status, p.Refresh = cmp.Or(p.status, p.Problem.Status), 0
	}
	f := frame{page: p, Data: data, Host: c.host, Operator: v.operator, Person: v.person, Token: v.formToken(), Outcome: c.takeOutcome(v)}
	f.Inside, f.Own = v.inside, v.by.Own
	f.May.Stop, f.May.Audit = f.Own || authority.MayStop.HeldBy(v.operator), f.Own || authority.MayAudit.HeldBy(v.operator)
	f.May.Approve = v.person != nil || supervise.MayApprove.HeldBy(v.operator)
	if f.Own {
		f.newcomer = c.newcomer(v)
	}
	if v.person != nil && v.operator.Name != "" {
		if f.OtherView = c.base; !f.Own {
			f.OtherView += minePath
		}
	}
	// An error's page must not need the store, which may be the cause.
	if v.inside && p.status < http.StatusInternalServerError {
		if err := c.addNews(v, &f); err != nil {
			return err
		}
	}
	parsed, err := c.template(p.Name, v.view)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := parsed.Execute(&out, f); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(cmp.Or(p.status, http.StatusOK))
	_, _ = out.WriteTo(v.w) // the only error is a hang-up
	return nil
}

func (c *Console) addNews(v *visit, f *frame) (err error) {
	if f.AllStopped, err = c.reports.AllStopped(v.ctx); err == nil {
		f.Pending, err = c.s.Pending(v.ctx, v.by)
	}
	return err
}

var errorTitles = map[int]string{
	http.StatusForbidden:          "Refused",
	http.StatusNotFound:           "Not found",
	http.StatusServiceUnavailable: "Unavailable",
}

// explain returns what a page may say of an error. The authority's own trouble goes to the log.
func (c *Console) explain(v *visit, err error) *api.Error {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return e
	}
	if v.ctx.Err() == nil {
		c.a.Log.Error("a page of the console failed", "page", v.r.Pattern, "error", err)
	}
	return api.Unavailable.Errorf("the authority could not complete the request").WithHint("try again; its log has the cause")
}

func (c *Console) showError(v *visit, err error) {
	if errors.Is(err, errSignedOut) {
		err = c.showSignedOut(v, v.here())
	} else {
		e := c.explain(v, err)
		err = c.show(v, page{Name: "error", Title: cmp.Or(errorTitles[e.Status], "That did not work"), Problem: e}, nil)
	}
	if err != nil {
		http.Error(v.w, "the authority could not complete the request", http.StatusServiceUnavailable)
	}
}

// showSignedOut offers a sign-in that leads back to a page.
func (c *Console) showSignedOut(v *visit, back string) error {
	data := struct {
		choice
		BadLink, Unsent, IsStop bool
		Approval                string
	}{choice: choice{c.signInURL(back), c.a.Providers.SignInProviders()}, BadLink: v.field("code") != ""}
	data.Unsent = v.r.Method == http.MethodPost && !data.BadLink
	data.IsStop = v.r.URL.Path == api.ConsolePath+"/stop"
	data.Approval = v.approval()
	return c.show(v, page{Name: "signed-out", Title: "Sign in", status: http.StatusUnauthorized}, data)
}

// mistake returns err if it is one that the operator can mend in the form.
func mistake(err error) (*api.Error, bool) {
	e, ok := errors.AsType[*api.Error](err)
	return e, ok && e.Status != http.StatusForbidden && e.Status < http.StatusInternalServerError
}

// nothingWas leads a problem with what was therefore not done.
func nothingWas(done string, problem *api.Error) *api.Error {
	told := *problem
	told.Message = "nothing was " + done + ": " + problem.Message
	return &told
}

// pager links to the pages of a list, and keeps the query's filters.
type pager struct{ First, Next string }

func newPager(v *visit, next string) (p pager) {
	query := maps.Clone(v.r.Form)
	if query.Del("after"); v.field("after") != "" {
		p.First = "?" + query.Encode()
	}
	if query.Set("after", next); next != "" {
		p.Next = "?" + query.Encode()
	}
	return p
}
