package console

import (
	"context"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/mandat/mandat/internal/demo"
)

func TestANewcomerTriesSignInInTheDemo(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	must(0, chromedp.Do(b.ctx, chromedp.EmulateViewport(390, 800)))
	ctx, end := context.WithCancel(t.Context())
	defer end()
	must(0, demo.Live(ctx, func(c demo.Console) error {
		defer end()
		b.open(c.App)
		b.press("#connect")
		b.press(`button[value="bob"]`)
		b.shows("Pretend app", "files/read")
		b.press("#allow")
		b.shows("acting for demo:bob")

		b.press("#write")
		b.shot("demo-asks")
		b.press("#request")
		b.shows("/project/drafts/plan.md")
		b.press("#approve")
		b.open(c.App + "/?write")
		b.shows("The tool answered")

		b.press("#tree")
		b.press(`button[value="bob"]`)
		b.shows("My agents", "Pretend app")
		b.press(`a[href*="/stop?target="]`)
		b.press("#stop")
		b.shows("The stop is final")
		b.open(c.App)
		b.shows("Refused")

		b.open(c.PersonURL)
		b.press(`button[value="alice"]`)
		b.shows("release-4.2")
		return nil
	}))
}
