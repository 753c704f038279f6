package main

import (
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"github.com/biscuit-auth/biscuit-go/v2"
	"github.com/biscuit-auth/biscuit-go/v2/datalog"
	"github.com/biscuit-auth/biscuit-go/v2/parser"
	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/jws"
	"github.com/mandat/mandat/internal/wire/token"
)

// peers judge the same call. They keep no cache, and check no revocation,
// remember no proof and write no record.
func peers(holder *agent) []*contender {
	peer := func(name string, prepare func(int) func()) *contender {
		return &contender{figure: figure{work: "peer: " + name, bar: bar{label: name}}, batch: strangers, prepare: prepare}
	}
	return []*contender{
		peer("Biscuit, 1 block", biscuitCheck(1)),
		peer("go-jose, token and proof", joseCheck(holder)),
		peer("Biscuit, 8 blocks", biscuitCheck(8)),
	}
}

// biscuitCheck verifies a token's blocks and runs their rules. Nothing proves
// who holds the token.
func biscuitCheck(blocks int) func(int) func() {
	public, private, err := ed25519.GenerateKey(nil)
	ok(err)
	builder := biscuit.NewBuilder(private)
	ok(builder.AddBlock(must(parser.FromStringBlock(`right("read_text_file"); check if path($p), $p.starts_with("/srv/app/");`))))
	held := must(builder.Build())
	for i := 1; i < blocks; i++ {
		block := held.CreateBlock()
		ok(block.AddBlock(must(parser.FromStringBlock(fmt.Sprintf(`check if head($n), $n <= %d;`, 200-i)))))
		held = must(held.Append(rand.Reader, block.Build()))
	}
	serialized := must(held.Serialize())
	call := must(parser.FromStringAuthorizer(`tool("read_text_file"); path("` + filesPath + `"); head(100); allow if tool($t), right($t);`))
	patient := biscuit.WithWorldOptions(datalog.WithMaxDuration(time.Minute))
	check := func() {
		authorizer := must(must(biscuit.Unmarshal(serialized)).Authorizer(public, patient))
		authorizer.AddAuthorizer(call)
		ok(authorizer.Authorize())
	}
	return func(int) func() { return check }
}

// joseCheck is plain DPoP: a short access token with no chain or grant, and a proof.
func joseCheck(holder *agent) func(int) func() {
	type claims struct {
		jwt.Claims
		Confirmation token.Confirmation `json:"cnf"`
	}
	public, private, err := ed25519.GenerateKey(nil)
	ok(err)
	expected := jwt.Expected{Issuer: holder.client.Issuer, AnyAudience: jwt.Audience{filesAudience}}
	plain := *holder
	plain.token = must(jws.NewSigner(private, jws.Header{Type: token.Type}).Sign(map[string]any{
		"iss": expected.Issuer, "aud": filesAudience, "sub": holder.client.Key.DID(), "exp": time.Now().Add(time.Hour).Unix(),
		"scope": "files:read", "cnf": token.Confirmation{Thumbprint: holder.client.Key.DID().Thumbprint()},
	}))
	plain.tokenHash = dpop.Hash([]byte(plain.token))
	algorithms := []jose.SignatureAlgorithm{jose.EdDSA}
	return func(int) func() {
		request := plain.request(filesAudience+"/read", filesArgs)
		return func() {
			var access claims
			ok(must(jwt.ParseSigned(plain.token, algorithms)).Claims(public, &access))
			ok(access.Validate(expected))
			proof := must(jwt.ParseSigned(request.Header.Get("DPoP"), algorithms))
			key := proof.Headers[0].JSONWebKey
			var signed struct {
				Method    string `json:"htm"`
				URL       string `json:"htu"`
				TokenHash string `json:"ath"`
			}
			ok(proof.Claims(key, &signed))
			if base64.RawURLEncoding.EncodeToString(must(key.Thumbprint(crypto.SHA256))) != access.Confirmation.Thumbprint ||
				signed.Method != request.Method || signed.URL != filesAudience+"/read" || signed.TokenHash != dpop.Hash([]byte(plain.token)) {
				ok(errors.New("go-jose refuses the proof"))
			}
		}
	}
}
