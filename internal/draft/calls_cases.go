package draft

import "slices"

const maxCases = 8

// branch returns the cases for the values that take several forms, such as one
// address or a list of them. A value that cannot have cases stays flagged as open.
func branch(args *Object) []Object {
	cases := branchWithin(args, maxCases)
	if len(cases) == 1 {
		return nil
	}
	return cases
}

// branchWithin returns every combination of the forms in o, and at most room of them.
func branchWithin(o *Object, room int) []Object {
	cases := []Object{{partial: true}}
	for i := range o.Members {
		m := &o.Members[i]
		forms := m.split(room / len(cases))
		if forms == nil {
			continue
		}
		var product []Object
		for _, c := range cases {
			for _, form := range forms {
				members := append(slices.Clip(c.Members), Member{Name: m.Name, Optional: m.Optional, Rule: form})
				product = append(product, Object{Members: members, partial: true})
			}
		}
		cases = product
	}
	return cases
}

// split returns r's forms, or those of its fields, if there is room for them.
func (r *Rule) split(room int) (forms []Rule) {
	if r.Fields != nil {
		for _, fields := range branchWithin(r.Fields, room) {
			if len(fields.Members) > 0 {
				forms = append(forms, Rule{Fields: &fields, Nullable: r.Nullable})
			}
		}
		return forms
	}
	if len(r.forms) > room {
		r.forms = nil
	} else if r.forms != nil {
		r.Open, r.Why = Unknown, inCases
	}
	return r.forms
}

const inCases = "takes several forms: see cases"
