package connections

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/oauth2"

	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/event"
)

// linkTime is how long a person has from the page to the callback.
const linkTime = 30 * time.Minute

// echoWait is how long the second answer of a double click at the provider waits for the first one's link.
const echoWait = 3 * time.Second

var errAnswered = errors.New("the state is used")

// An Account is one connection as a person sees it.
type Account struct {
	Name, Host        string
	Scopes, Verifiers []string
	// Start is the provider's page at which to link it. It is empty for a connection that the operator has removed.
	Start string
	// ID is new with each linking.
	ID string
	// Linked is zero if there is no link. Lapsed marks one that gives no token any more.
	Linked time.Time
	Lapsed bool
}

// A start is what OAuth's state holds. It is sealed for one sign-in and one
// connection, so it stores nothing, and is of no use in another's browser.
type start struct {
	Verifier string    `json:"v"`
	Until    time.Time `json:"u"`
}

func startSealedAs(name, signIn string) string { return "link start\x00" + name + "\x00" + signIn }

// Accounts lists the connections for a person. signIn tells their present sign-in from any other.
func (k *Keeper) Accounts(ctx context.Context, subject, signIn string) ([]Account, error) {
	links, err := k.a.Store.Read(ctx).LinkedAccounts(subject)
	if err != nil {
		return nil, err
	}
	accounts := map[string]Account{}
	for name, c := range k.set {
		s := start{oauth2.GenerateVerifier(), k.a.Now().Add(linkTime).Truncate(time.Millisecond)}
		plain, err := json.Marshal(s)
		if err != nil {
			return nil, err
		}
		state := k.a.Vault.SealText(startSealedAs(name, signIn), plain)
		at, _ := url.Parse(c.oauth.Endpoint.AuthURL) // NewSet has checked it
		accounts[name] = Account{
			Name: name, Host: at.Host, Scopes: c.oauth.Scopes, Verifiers: c.verifiers,
			Start: c.oauth.AuthCodeURL(state, oauth2.S256ChallengeOption(s.Verifier)),
		}
	}
	for _, link := range links {
		account := accounts[link.Connection]
		_, err := k.open(k.set[link.Connection], link)
		account.Name, account.Linked, account.Lapsed = link.Connection, store.Time(link.LinkedMS), err != nil
		account.ID = link.ID
		accounts[link.Connection] = account
	}
	var sorted []Account
	for _, name := range slices.Sorted(maps.Keys(accounts)) {
		sorted = append(sorted, accounts[name])
	}
	return sorted, nil
}

// Missing names the connections of some verifiers at which a person has no account that works.
func (k *Keeper) Missing(ctx context.Context, subject string, verifiers []string) (names []string, err error) {
	accounts, err := k.Accounts(ctx, subject, "")
	for _, a := range accounts {
		if (a.Linked.IsZero() || a.Lapsed) && slices.ContainsFunc(a.Verifiers, func(name string) bool { return slices.Contains(verifiers, name) }) {
			names = append(names, a.Name)
		}
	}
	return names, err
}

const hintAgain = "Nothing was linked. Try again below."

// Link takes a provider's answer to a start that the same sign-in made.
func (k *Keeper) Link(ctx context.Context, person *provider.Identity, signIn, name string, answer url.Values) error {
	c := k.set[name]
	if c == nil {
		return api.NotFound.Errorf("there is no connection %.64q", name)
	}
	s, err := k.spend(ctx, startSealedAs(name, signIn), answer.Get("state"))
	if errors.Is(err, errAnswered) {
		return k.awaitLink(ctx, person.Subject, name, s.Until.Add(-linkTime))
	} else if err != nil {
		return err
	}
	if answer.Has("error") || answer.Get("code") == "" {
		return api.InvalidRequest.Errorf("%s did not allow the link: it said %.40q", name, answer.Get("error")).WithHint(hintAgain)
	}
	got, err := k.ask(ctx, c, func(ctx context.Context) (*oauth2.Token, error) {
		return c.oauth.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(s.Verifier))
	})
	if err != nil {
		k.a.Log.Warn("cannot link an account", "connection", name, "subject", person.Subject, "error", err)
		return api.Unavailable.Errorf("%s gave no token for the account", name).WithHint("%s If it lasts, an operator can find the cause in the log.", hintAgain)
	}
	now := k.a.Now()
	link := store.LinkedAccount{Subject: person.Subject, Connection: name, ID: api.AccountID.New(now), LinkedMS: now.UnixMilli()}
	link.Sealed = k.seal(link, got)
	return k.a.Act(ctx, authority.Requester{}, func(tx *store.Tx) error {
		if err := k.a.Welcome(tx, person); err != nil {
			return err
		}
		if err := tx.PutLinkedAccount(link); err != nil {
			return err
		}
		return k.a.Record(tx, authority.Requester{}, link.Step(event.Linked))
	})
}

// awaitLink succeeds if the account has been linked since a time, or soon is.
func (k *Keeper) awaitLink(ctx context.Context, subject, name string, since time.Time) error {
	for began := time.Now(); ; {
		link, err := k.a.Store.Read(ctx).LinkedAccount(subject, name)
		if found, err := store.Found(err); err != nil || (found && link.LinkedMS >= since.UnixMilli()) {
			return err
		}
		if time.Since(began) > echoWait || !client.Sleep(ctx, echoWait/30) {
			return api.InvalidRequest.Errorf("this linking has had its answer already").WithHint("The list below says how it stands.")
		}
	}
}

// spend uses up a state, and returns what it holds.
func (k *Keeper) spend(ctx context.Context, sealedAs, state string) (s start, _ error) {
	plain, err := k.a.Vault.UnsealText(sealedAs, state)
	if err != nil || json.Unmarshal(plain, &s) != nil {
		return s, api.InvalidRequest.Errorf("this linking was not started under your present sign-in").WithHint(hintAgain)
	}
	if passed(s.Until, k.a.Now()) {
		return s, api.InvalidRequest.Errorf("this linking was started more than %.0f minutes ago", linkTime.Minutes()).WithHint(hintAgain)
	}
	return s, k.a.Store.Shared(ctx, func(tx *store.Tx) error {
		if fresh, err := tx.Use(store.UseID("link "+string(plain)), s.Until); fresh || err != nil {
			return err
		}
		return errAnswered
	})
}

// Unlink deletes a person's tokens for a connection, if there are any, and if they are still those of the link with that id.
func (k *Keeper) Unlink(ctx context.Context, subject, name, id string) error {
	if err := api.CheckConnectionName(name); err != nil {
		return api.NotFound.Errorf("%v", err)
	}
	link, err := k.a.Store.Read(ctx).LinkedAccount(subject, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if link.ID != id {
		return api.Conflict.Errorf("nothing was unlinked: you linked %s anew at %s UTC, after that page was opened", name, store.Time(link.LinkedMS).Format(time.DateTime)).
			WithHint("To remove that link too, press Unlink below.")
	}
	return k.remove(ctx, link, event.Unlinked)
}
