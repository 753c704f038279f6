package token

import "github.com/mandat/mandat/internal/wire/jws"

// plainClaims are Claims with a shortcut for the authority's own spelling.
type plainClaims struct {
	Claims
	opener *Opener
}

// ReadPlain leaves the grant's members to the grant's parser, which refuses
// broken JSON and any member that could be read as something else.
func (c *plainClaims) ReadPlain(p jws.Plain) bool {
	read := Claims{Issuer: p.Text(`{"iss":`), Subject: p.Text(`,"sub":`), Audience: p.Audience(`,"aud":`)}
	read.IssuedAt, read.Expires = p.Time(`,"iat":`), p.Time(`,"exp":`)
	read.ID, read.ClientID, read.Scope = p.Text(`,"jti":`), p.Text(`,"client_id":`), p.Text(`,"scope":`)
	read.Confirmation.Thumbprint = p.Text(`,"cnf":{"jkt":`)
	p.Expect(`}`)
	actors := readActors(&p)
	if len(actors) > 0 {
		read.Actor = &actors[0]
	}
	details := Details{Type: p.Text(`,"authorization_details":[{"type":`), Name: p.Optional(`,"name":`), Intent: p.Optional(`,"intent":`)}
	details.Grant = append(append([]byte("{"), p.Between(`,`, `}]`)...), '}')
	read.Details = []Details{details}
	read.Supervised = p.Has(`,"supervised":true`)
	read.Generation = p.Number(`,"generation":`)
	p.Expect(`,"chain":[`)
	read.Chain = append(make(Chain, 0, len(actors)+1), readLink(&p))
	for p.Has(`,`) {
		read.Chain = append(read.Chain, readLink(&p))
	}
	if !p.Done(`]}`) {
		return false
	}
	if _, err := c.opener.grant(details.Grant); err != nil {
		return false
	}
	c.Claims = read
	return true
}

// readActors returns the nested act claims, outermost first.
func readActors(p *jws.Plain) []Actor {
	subjects := make([]string, 0, MaxLinks)
	for len(subjects) < MaxLinks && p.Has(`,"act":{`) {
		subjects = append(subjects, p.Text(`"sub":`))
	}
	actors := make([]Actor, len(subjects))
	for i, subject := range subjects {
		p.Expect(`}`)
		if actors[i].Subject = subject; i > 0 {
			actors[i-1].Actor = &actors[i]
		}
	}
	return actors
}

func readLink(p *jws.Plain) Link {
	link := Link{ID: p.Text(`{"id":`), Agent: p.Text(`,"agent":`), Ends: p.Time(`,"exp":`), Epoch: p.Number(`,"epoch":`)}
	if p.Has(`,"scope":`) {
		link.Scope = new(p.Text(""))
	}
	p.Expect(`}`)
	return link
}
