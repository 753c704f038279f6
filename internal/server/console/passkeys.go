package console

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/server/passkey"
	"github.com/mandat/mandat/internal/wire/api"
)

// Before static/passkey.js sends a form, it posts the same fields to the form's address plus
// "/challenge", and gets what to ask of the passkey. The answer goes into one more field.

// prompting serves such an address. It gives null where no passkey is needed, and also for a
// mistake, which the form's own address then shows on its page.
func prompting(ask func(*visit) (*passkey.Prompt, error)) handler {
	return func(v *visit) error {
		prompt, err := ask(v)
		if e, ok := errors.AsType[*api.Error](err); ok && e.Status < http.StatusInternalServerError {
			prompt = nil
		} else if err != nil {
			return err
		}
		v.w.Header().Set("Content-Type", "application/json")
		_ = json.MarshalWrite(v.w, prompt) // the only error is a hang-up
		return nil
	}
}

// scripted returns what the script put in a field, or nil.
func scripted[T any](v *visit, field string) (value *T, err error) {
	if text := v.field(field); text != "" && json.Unmarshal([]byte(text), &value) != nil {
		return nil, api.InvalidRequest.Errorf("what the browser sent of the passkey is malformed")
	}
	return value, nil
}

func (v *visit) assertion() (*api.Assertion, error) { return scripted[api.Assertion](v, "assertion") }

func (c *Console) promptToAnswer(v *visit) (*passkey.Prompt, error) {
	answer, err := c.readAnswer(v)
	if err != nil {
		return nil, err
	}
	return c.s.Prompt(v.ctx, v.by, answer)
}

func (c *Console) passkeys(v *visit) error { return c.showPasskeys(v, nil) }

func (c *Console) showPasskeys(v *visit, problem *api.Error) error {
	keys, err := c.keeper.Own(v.ctx, v.by)
	if err != nil {
		return err
	}
	data := struct {
		Keys            []api.Passkey
		Unfit           *api.Error
		Required, Stale bool
		Name, Again     string
	}{Required: c.s.PasskeysRequired, Name: v.r.PostForm.Get("name"), Again: c.signInURL(v.view + "/passkeys")}
	for _, key := range keys {
		data.Keys = append(data.Keys, passkey.Describe(key))
	}
	if _, err := c.keeper.Site(); err != nil {
		data.Unfit = c.explain(v, err)
	}
	data.Stale = len(keys) == 0 && c.a.Now().Sub(v.signedIn) > passkey.FreshSignIn
	return c.show(v, page{Name: "passkeys", Title: "Passkeys", Section: "passkeys", Problem: problem}, data)
}

func (v *visit) addition() (add passkey.Addition, err error) {
	add = passkey.Addition{By: v.by, SignedIn: v.signedIn, Name: strings.TrimSpace(v.field("name"))}
	if add.Created, err = scripted[passkey.Created](v, "created"); err == nil {
		add.Consent, err = v.assertion()
	}
	return add, err
}

func (c *Console) promptToAdd(v *visit) (*passkey.Prompt, error) {
	add, err := v.addition()
	if err != nil {
		return nil, err
	}
	return c.keeper.PromptToAdd(v.ctx, add)
}

func (c *Console) addPasskey(v *visit) error {
	add, err := v.addition()
	if err == nil {
		err = c.keeper.Add(v.ctx, add)
	}
	return c.afterPasskeys(v, err, fmt.Sprintf("Added the passkey “%s”. Your passkeys now sign what you approve here.", add.Name))
}

func (c *Console) promptToRemove(v *visit) (*passkey.Prompt, error) {
	return c.keeper.PromptToRemove(v.ctx, v.by, v.field("id"))
}

func (c *Console) removePasskey(v *visit) error {
	consent, err := v.assertion()
	if err != nil {
		return c.afterPasskeys(v, err, "")
	}
	key, err := c.keeper.Remove(v.ctx, v.by, v.field("id"), consent)
	return c.afterPasskeys(v, err, fmt.Sprintf("Removed the passkey “%s”. What it approved and has not run yet counts no more.", key.Name))
}

func (c *Console) afterPasskeys(v *visit, err error, outcome string) error {
	if problem, ok := mistake(err); ok {
		return c.showPasskeys(v, problem)
	} else if err != nil {
		return err
	}
	return c.done(v, "/passkeys", outcome)
}
