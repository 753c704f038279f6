package draft

import (
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
)

// A Kind is what a value is for, as far as its name or its shape tells.
type Kind string

// The kinds. Their texts appear in drafts.
const (
	Unknown Kind = ""
	Path    Kind = "path"
	URL     Kind = "URL"
	Mail    Kind = "mail address"
	Shell   Kind = "shell line"
	Amount  Kind = "amount"
	SQL     Kind = "SQL"
	Code    Kind = "code"
	// Target says whom or what a call acts on: an account, a repository, a currency.
	Target Kind = "target"
	// Choice is probably one of a few fixed words.
	Choice Kind = "choice"
	// Position is a number that says where or when, and not how much.
	Position Kind = "position"
	Secret   Kind = "secret"
	ID       Kind = "id"
	Text     Kind = "free text"
	// Nested is an object or a list that a draft did not look into.
	Nested Kind = "nested value"
	// Only schemas tell of these: an amount that is a string, a path with
	// parameters, and a body that the gateway cannot read.
	TextAmount Kind = "amount as text"
	Template   Kind = "path template"
	Upload     Kind = "upload"
)

// advice says how to limit a value that a draft leaves open.
var advice = map[Kind]string{
	Path:   "add path_under",
	URL:    "add url_under",
	Mail:   "add email_domain",
	Shell:  "add command",
	Amount: "add min and max",
	SQL:    "limit it with the database's roles, not by its text",
	Code:   "no keyword limits code, so run it in a sandbox",
	Target: "add one_of",
	Nested: "add fields or each",

	TextAmount: "add one_of, since min and max refuse text",
	Template:   "lengthen prefix, or name a route",
	Upload:     "the gateway cannot read this body, so no limit applies",
}

// isRisky reports whether a value of this kind is flagged while it has no limit.
func (k Kind) isRisky() bool { return advice[k] != "" }

var kindsByWord = index(map[Kind]string{
	Path:   "path filepath pathname file filename dir directory directories folder cwd workdir reads writes",
	URL:    "url uri href link endpoint webhook website",
	Mail:   "email mail cc bcc",
	Shell:  "command cmd commandline cmdline shell bash",
	Amount: "amount amt price total subtotal cost fee cent sum quantity qty budget balance tip salary usd eur gbp dollar",
	SQL:    "sql statement",
	Code:   "code script javascript js python expression function",
	Target: "to recipient payee beneficiary receiver destination dest account acct iban wallet vendor merchant " +
		"repo repository repositories owner org organization organisation project workspace tenant currency currencies " +
		"bucket database db table channel namespace cluster host hostname domain environment env region",
	Choice: "status state type kind mode method action operation priority level format sort order direction " +
		"role visibility category unit encoding severity model",
	Position: "offset page line start end index position cursor skip column col character row year month day date time timestamp " +
		"at since until before after lat latitude lon lng longitude x y version seed",
	Secret: "password passwd passphrase passcode pass pwd pw secret token jwt credential auth authorization cookie apikey signature pin otp cvv cvc ssn",
	ID:     "id uuid guid key number no num sha hash ref reference sku zip zipcode postcode phone",
	Text: "text body content message msg subject title description summary comment note memo prompt query q " +
		"pattern regex glob string name label caption question answer thought html markdown keyword search term",
})

func index(lists map[Kind]string) map[string]Kind {
	kinds := map[string]Kind{}
	for kind, list := range lists {
		for word := range strings.FieldsSeq(list) {
			kinds[word] = kind
		}
	}
	return kinds
}

var nameWord = lazy.Regexp(`[A-Z]{2,}s?\b|[A-Z]?[a-z]+|[A-Z]+`)

// wordsOf splits snake_case, kebab-case and camelCase, and drops digits.
func wordsOf(name string) []string {
	words := nameWord().FindAllString(strings.ReplaceAll(name, "_", " "), -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

func kindOfWord(word string) Kind {
	if kind, known := kindsByWord[word]; known {
		return kind
	}
	return kindsByWord[strings.TrimSuffix(word, "s")]
}

// kindOfName guesses from an argument's name. The last word counts most, so
// file_id is an id and id_file a path. The value's type is the caller's to weigh.
func kindOfName(name string) Kind {
	words := wordsOf(name)
	if len(words) == 0 {
		return Unknown
	}
	last, before := words[len(words)-1], ""
	if len(words) > 1 {
		before = words[len(words)-2]
	}
	kind, qualifier := kindOfWord(last), kindOfWord(before)
	among := func(word string, list ...string) bool { return slices.Contains(list, word) }
	switch {
	case last == "key" && among(before, "api", "access", "secret", "private", "signing", "license"),
		last == "number" && before == "card":
		return Secret
	case last == "tokens", kind == Position && kindsByWord[last] == Unknown: // counts, as in max_rows
		return Unknown
	case last == "line" && qualifier == Shell:
		return Shell
	case last == "code" && before != "" && qualifier != Code && before != "source" && qualifier != Target:
		return ID // as in zip_code
	case among(last, "query", "text", "string") && qualifier == SQL:
		return SQL
	case among(last, "address", "addresses", "name", "names") && (qualifier == Mail || qualifier == Path):
		return qualifier
	case among(last, "id", "ids", "number", "name", "address", "code", "slug") && qualifier == Target:
		return Target
	case kind == Unknown && (kindOfWord(words[0]) == Amount || qualifier == Amount):
		return Amount // as in amount_minor
	}
	return kind
}
