package console

import (
	"net/http"

	"github.com/mandat/mandat/exchange"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/console/display"
	"github.com/mandat/mandat/internal/server/mandate"
	"github.com/mandat/mandat/internal/server/people"
	"github.com/mandat/mandat/internal/wire/api"
)

var roleWords = map[api.Role]string{
	api.Admin:    "all that the other roles may, enrol or change leads and verifiers, and rotate the signing key",
	api.OnCall:   "stop and resume agents, and read the record",
	api.Approver: "read and approve agents' calls",
	api.Auditor:  "read the record",
}

// askForRoles is the consent page for a command line that would act as the person, with any roles that they have.
func (c *Console) askForRoles(v *visit, z exchange.Authorization) error {
	s, err := c.findPerson(v)
	switch {
	case err != nil:
		return err
	case c.a.Now().Sub(s.Began) > freshSignIn+mandate.ConsentLife:
		return api.InvalidRequest.Errorf("the page has been open for too long, so nothing was allowed")
	case v.r.PostForm.Has("roles") && v.field("roles") != s.Operator.Roles:
		return api.InvalidRequest.Errorf("your roles have changed since the page was shown, so nothing was allowed")
	case v.r.Method == http.MethodPost && v.field("answer") == "allow":
		code, err := c.people.AllowKey(c.holder(v), z.App.Key, z.Challenge())
		if err != nil {
			return err
		}
		return seeOther(v, z.WithCode(code))
	}
	roles := map[api.Role]string{}
	for _, role := range authority.RolesOf(s.Operator) {
		roles[role] = roleWords[role]
	}
	v.allowFormsAnywhere()
	return c.show(v, page{Name: "command-line", Title: "Allow a command line", Roomy: true}, struct {
		Roles                               map[api.Role]string
		Shown, Key, Next, For, OtherAccount string
	}{roles, s.Operator.Roles, z.App.ID, z.Redirect.String(), display.SpanInFull(people.Life), c.otherAccount(v)})
}
