package provider

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"strings"
)

// The kinds of Name.
const (
	// BySubject is Mandat's own name for a person, such as "corp:alice".
	BySubject = "subject"
	BySub     = "sub"
	BySession = "sid"
	// ByLogin is an email address or a user name.
	ByLogin = "login"
	// ByMailbox is an address up to its @. Only an operator calls someone that.
	ByMailbox = "mailbox"
)

// A Name is something that a person is called, in a token or a signal.
type Name struct {
	Kind, Value string
	// Claim is where a token has it.
	Claim string
}

// Key is what is stored: it is short, and shows no address or session.
func (n Name) Key() string {
	if n.Kind == ByLogin || n.Kind == ByMailbox {
		n.Value = strings.ToLower(n.Value)
	}
	sum := sha256.Sum256([]byte(n.Kind + " " + n.Value))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Keys returns each name's key.
func Keys(names []Name) []string {
	keys := make([]string, len(names))
	for i, n := range names {
		keys[i] = n.Key()
	}
	return keys
}

// SubjectsOf keeps the subjects that belong to one provider.
func SubjectsOf(provider string, subjects []string) []string {
	return slices.DeleteFunc(subjects, func(subject string) bool { return !strings.HasPrefix(subject, provider+":") })
}

// Names returns all that a signal or an operator may call the person. An address need
// not be verified: to claim another's only gets one stopped along with them.
func (id *Identity) Names() []Name {
	names := []Name{{BySubject, id.Subject, BySubject}, {BySub, id.Sub, "sub"}}
	if id.Session != "" {
		names = append(names, Name{BySession, id.Session, "sid"})
	}
	for _, claim := range []string{"email", "upn", "preferred_username"} {
		login := cmp.Or(id.Claims.texts(claim)...)
		if login != "" {
			names = append(names, Name{ByLogin, login, claim})
		}
		if mailbox, _, isAddress := strings.Cut(login, "@"); isAddress {
			names = append(names, Name{ByMailbox, mailbox, claim + "@"})
		}
	}
	return names
}

// SubKey is the key of the name that stays when the claim that a subject is made of changes.
func (id *Identity) SubKey() string { return Name{Kind: BySub, Value: id.Sub}.Key() }

// subjectID is a subject identifier of RFC 9493, or a complex subject of the Shared
// Signals Framework. Its members say all that its format does, and transmitters
// differ in how they spell that.
type subjectID struct {
	Issuer  string      `json:"iss"`
	Sub     string      `json:"sub"`
	ID      string      `json:"id"`
	Email   string      `json:"email"`
	URI     string      `json:"uri"`
	Aliases []subjectID `json:"identifiers"`
	User    *subjectID  `json:"user"`
	Session *subjectID  `json:"session"`
}

// namesIn reads a subject. A device, a tenant or a group is nobody.
func (p *provider) namesIn(s *subjectID) (names []Name) {
	if s == nil {
		return nil
	}
	add := func(kind, value string) {
		if value == "" {
			return
		}
		names = append(names, Name{Kind: kind, Value: value})
		if kind == BySub { // a transmitter may know people by the claim that subjects are made of
			names = append(names, Name{Kind: BySubject, Value: p.Name + ":" + value})
		}
	}
	if iss := strings.TrimSuffix(s.Issuer, "/"); iss != "" && (iss == strings.TrimSuffix(p.Issuer, "/") || iss == strings.TrimSuffix(p.Signals.Issuer, "/")) {
		add(BySub, s.Sub)
	}
	add(BySub, s.ID)
	add(BySession, s.ID)
	add(ByLogin, s.Email)
	if account, ok := strings.CutPrefix(s.URI, "acct:"); ok {
		add(ByLogin, account)
	}
	if s.Session != nil {
		add(BySession, s.Session.ID)
	}
	for i := range s.Aliases {
		names = append(names, p.namesIn(&s.Aliases[i])...)
	}
	return append(names, p.namesIn(s.User)...)
}
