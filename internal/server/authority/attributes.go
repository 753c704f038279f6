package authority

import (
	"maps"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mandat/mandat/internal/server/store"
	"github.com/mandat/mandat/internal/text/lazy"
	"github.com/mandat/mandat/internal/text/strictjson"
	"github.com/mandat/mandat/internal/wire/api"
)

// A lead's attributes are read with it at every supervised call.
const (
	maxAttributes     = 32
	maxAttributeBytes = 256
)

// attributeName is one that a rule can write after a dot.
var attributeName = lazy.Regexp(`^[a-z][a-z0-9_]{0,62}$`)

// setAttributes changes some of a lead's attributes. It reads the lead in the
// transaction, so it undoes no change that another operator has just made.
func (m *amendment) setAttributes(lead string, changes api.Attributes) error {
	old, err := partyNamed(m.tx.Reader, api.PartyName{Kind: api.Lead, Name: lead})
	if err != nil {
		return err
	}
	p := old
	if p.Attributes, err = mergeAttributes(old, changes); err != nil {
		return err
	}
	return m.replace(old, p)
}

// mergeAttributes returns a party's attributes with these changes, as they are stored.
func mergeAttributes(p store.Party, changes api.Attributes) (string, error) {
	all, err := attributesOf(p)
	if err != nil || len(changes) == 0 {
		return p.Attributes, err
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if err := checkAttribute(name, changes[name]); err != nil {
			return "", err
		}
		if all[name] = changes[name]; changes[name].Kind() == 'n' {
			delete(all, name)
		}
	}
	switch {
	case len(all) == 0:
		return "", nil
	case len(all) > maxAttributes:
		return "", api.LimitExceeded.Errorf("the lead would have %d attributes, and the limit is %d", len(all), maxAttributes)
	}
	text, err := json.Marshal(all, json.Deterministic(true))
	return string(text), err
}

func checkAttribute(name string, value jsontext.Value) error {
	if !attributeName().MatchString(name) {
		return api.InvalidRequest.Errorf("%.70q is not a valid name for an attribute", name).
			WithHint("use up to 63 lower-case letters, digits and underscores, starting with a letter")
	}
	var text string
	switch value.Kind() {
	case 'n', 't', 'f':
		return nil
	case '0':
		_, notWhole := strconv.ParseInt(string(value), 10, 64)
		if _, exact := strictjson.Double(string(value)); notWhole != nil && !exact {
			return api.InvalidRequest.Errorf("the attribute %s is a number that policy cannot hold exactly", name).WithHint("round it to 15 digits")
		}
		text = string(value)
	default:
		if json.Unmarshal(value, &text) != nil {
			return api.InvalidRequest.Errorf("the attribute %s must be a number, text, true or false", name)
		}
	}
	return CheckText(api.InvalidRequest, "the attribute "+name, text, maxAttributeBytes)
}

func attributesOf(p store.Party) (api.Attributes, error) {
	all := api.Attributes{}
	if p.Attributes == "" {
		return all, nil
	}
	return all, json.Unmarshal([]byte(p.Attributes), &all)
}
