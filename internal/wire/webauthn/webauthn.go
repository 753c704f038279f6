// Package webauthn puts a passkey's two ceremonies to go-webauthn, with the same
// demands for the authority and for an auditor. Binary values are in base64url.
package webauthn

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/protocol/webauthncose"

	"github.com/mandat/mandat/internal/wire/event"
)

const (
	// maxPartBytes bounds each thing that a browser sends, and so what the record keeps.
	maxPartBytes = 16 << 10
	// maxKeyBytes fits RSA with 4,096 bits. A longer key would be slow to check.
	maxKeyBytes = 600

	// A passkey must verify its user, on a page that no other site has framed.
	crossOrigin, verifyUser, userPresent = false, true, true
	topOrigins                           = protocol.TopOriginExplicitVerificationMode
)

// Algorithms are the COSE numbers of ES256, which every authenticator has, EdDSA and RS256.
var Algorithms = []webauthncose.COSEAlgorithmIdentifier{webauthncose.AlgES256, webauthncose.AlgEdDSA, webauthncose.AlgRS256}

// Site is an authority as a relying party.
type Site struct{ ID, Origin string }

// SiteOf returns an issuer's site, or why browsers would make no passkey for it.
func SiteOf(issuer string) (Site, error) {
	u, err := url.Parse(issuer)
	if err != nil {
		return Site{}, err
	}
	host := strings.ToLower(u.Hostname())
	if err := protocol.ValidateRPID(host); err != nil {
		return Site{}, fmt.Errorf("passkeys need a domain name or localhost in the authority's URL, not an IP address or a bare name, and it has %.80s", host)
	}
	if u.Scheme != "https" && !strings.HasSuffix("."+host, ".localhost") {
		return Site{}, fmt.Errorf("passkeys need https, except at localhost, and the authority's URL is %.100s", issuer)
	}
	return Site{host, u.Scheme + "://" + u.Host}, nil
}

// Created is a browser's reply to navigator.credentials.create.
type Created struct {
	ClientData  string `json:"client_data"`
	Attestation string `json:"attestation"`
}

// Credential is a new passkey.
type Credential struct{ ID, PublicKey string }

// Register checks that a passkey was made here, for a challenge. Whatever it says of its maker is ignored.
func (s Site) Register(created Created, challenge string) (c Credential, err error) {
	var response protocol.AuthenticatorAttestationResponse
	if err := errors.Join(decode(&response.ClientDataJSON, created.ClientData), decode(&response.AttestationObject, created.Attestation)); err != nil {
		return c, err
	}
	parsed, err := response.Parse()
	if err != nil {
		return c, explain(err)
	}
	if err := parsed.CollectedClientData.Verify(challenge, protocol.CreateCeremony, []string{s.Origin}, nil, nil, topOrigins, crossOrigin); err != nil {
		return c, explain(err)
	}
	var offered []protocol.CredentialParameter
	for _, algorithm := range Algorithms {
		offered = append(offered, protocol.CredentialParameter{Algorithm: algorithm})
	}
	made := parsed.AttestationObject
	made.Format, made.AttStatement = string(protocol.AttestationFormatNone), nil
	if err := made.Verify(s.ID, nil, verifyUser, userPresent, nil, offered, protocol.AttestationPolicy{}, protocol.SignaturePolicy{}); err != nil {
		return c, explain(err)
	}
	key := made.AuthData.AttData.CredentialPublicKey
	if _, err := webauthncose.ParsePublicKey(key); err != nil || len(key) > maxKeyBytes || len(made.AuthData.AttData.CredentialID) == 0 {
		return c, errors.New("its id or public key is malformed, or too long")
	}
	return Credential{protocol.URLEncodedBase64(made.AuthData.AttData.CredentialID).String(), protocol.URLEncodedBase64(key).String()}, nil
}

// Verify checks that a key signed a challenge here, and verified its user. The signature
// counter is not read: synced passkeys have none, and a challenge counts only once anyway.
func (s Site) Verify(signed *event.Signature) error {
	var key protocol.URLEncodedBase64
	// The caller has found the key, so the credential's id is only there to be parsed.
	raw := protocol.CredentialAssertionResponse{}
	raw.Type, raw.ID, raw.RawID = string(protocol.PublicKeyCredentialType), "AA", []byte{0}
	r := &raw.AssertionResponse
	if err := errors.Join(decode(&key, signed.PublicKey), decode(&r.ClientDataJSON, signed.ClientData),
		decode(&r.AuthenticatorData, signed.AuthenticatorData), decode(&r.Signature, signed.Signature)); err != nil {
		return err
	}
	if len(key) > maxKeyBytes {
		return errors.New("the public key is too long")
	}
	parsed, err := raw.Parse()
	if err != nil {
		return explain(err)
	}
	if parsed.Response.CollectedClientData.Challenge != signed.Challenge {
		return ErrOtherChallenge
	}
	return explain(parsed.Verify(signed.Challenge, s.ID, "", []string{s.Origin}, nil, nil, topOrigins, crossOrigin, verifyUser, userPresent, key, protocol.SignaturePolicy{}))
}

// ErrOtherChallenge says that an assertion is about something else.
var ErrOtherChallenge = errors.New("the passkey signed another statement")

func decode(into *protocol.URLEncodedBase64, text string) (err error) {
	if *into, err = base64.RawURLEncoding.Strict().DecodeString(text); err != nil || len(text) > maxPartBytes {
		return fmt.Errorf("a part is not base64url, or is over %d bytes", maxPartBytes)
	}
	return nil
}

// explain adds the cause, which the library keeps apart from its message.
func explain(err error) error {
	if e, ok := errors.AsType[*protocol.Error](err); ok && e.DevInfo != "" {
		return fmt.Errorf("%s: %.200q", e.Details, e.DevInfo)
	}
	return err
}
