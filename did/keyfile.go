package did

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/crypto/ssh"

	"github.com/mandat/mandat/internal/text/textfile"
)

// maxKeyFile is many times the size of any key file.
const maxKeyFile = 64 << 10

var (
	errPublicOnly = errors.New("it holds only a public key, and the private key is needed")
	errEncrypted  = errors.New("it is encrypted; give a copy without a passphrase")
)

// ParseKey reads an unencrypted Ed25519 private key: a JWK, PKCS #8 in PEM
// (openssl genpkey -algorithm ed25519) or OpenSSH's format (ssh-keygen -t
// ed25519). Its errors quote no key material.
func ParseKey(data []byte) (Key, error) {
	private, err := parsePrivateKey(data)
	if err != nil {
		return Key{}, fmt.Errorf("invalid key: %w", err)
	}
	key := keyFromSeed(private.Seed())
	if !key.PrivateKey().Equal(private) {
		return Key{}, errors.New("invalid key: its public half does not match its private half")
	}
	return key, nil
}

func parsePrivateKey(data []byte) (ed25519.PrivateKey, error) {
	if len(data) > maxKeyFile {
		return nil, fmt.Errorf("it is larger than %d KiB", maxKeyFile>>10)
	}
	data, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	data = bytes.TrimSpace(data)
	switch {
	case len(data) == 0:
		return nil, errors.New("it is empty")
	case data[0] == '{':
		return parseJWK(data)
	case bytes.Contains(data, []byte("-----BEGIN ")):
		return parsePEM(data)
	case bytes.HasPrefix(data, []byte("ssh-")), bytes.HasPrefix(data, []byte(prefix)):
		return nil, errPublicOnly
	}
	return nil, errors.New("it is not a JWK, a PKCS #8 PEM file or an OpenSSH private key")
}

func parseJWK(data []byte) (ed25519.PrivateKey, error) {
	var members struct {
		Type   string `json:"kty"`
		Curve  string `json:"crv"`
		Public string `json:"x"`
		Secret string `json:"d"`
	}
	switch err := json.Unmarshal(data, &members); {
	case err != nil:
		return nil, errors.New("the JWK is malformed JSON, repeats a member or has one of the wrong type")
	case members.Type == "":
		return nil, errors.New(`the JSON is not a JWK: it has no "kty"`)
	case members.Type != "OKP" || members.Curve != "Ed25519":
		return nil, unsupported(fmt.Sprintf("%.24q", strings.TrimSpace(members.Type+" "+members.Curve)))
	case members.Secret == "":
		return nil, errPublicOnly
	}
	public, publicErr := base64.RawURLEncoding.DecodeString(members.Public)
	seed, seedErr := base64.RawURLEncoding.DecodeString(members.Secret)
	if publicErr != nil || seedErr != nil || len(seed) != ed25519.SeedSize || !bytes.Equal(public, keyFromSeed(seed).did.PublicKey()) {
		return nil, errors.New(`the JWK is damaged: "d" and "x" must be the two halves of one key, in base64url`)
	}
	return append(seed, public...), nil
}

func parsePEM(data []byte) (ed25519.PrivateKey, error) {
	// A key pasted from YAML or a mail is often indented.
	var trimmed []byte
	for line := range bytes.Lines(data) {
		trimmed = append(append(trimmed, bytes.TrimSpace(line)...), '\n')
	}
	var keys []*pem.Block
	blocks := 0
	for block, rest := pem.Decode(trimmed); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			keys = append(keys, block)
		}
	}
	switch {
	case blocks == 0:
		return nil, errors.New("the PEM block is damaged or cut short")
	case len(keys) == 0:
		return nil, errPublicOnly
	case len(keys) > 1:
		return nil, fmt.Errorf("it holds %d private keys; give one", len(keys))
	case keys[0].Type == "ENCRYPTED PRIVATE KEY":
		return nil, errEncrypted
	}
	key, err := ssh.ParseRawPrivateKey(pem.EncodeToMemory(keys[0]))
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		return nil, errEncrypted
	}
	if err != nil {
		return nil, errors.New("the PEM block is damaged, or holds a key that is not Ed25519")
	}
	return onlyEd25519(key)
}

func onlyEd25519(key any) (ed25519.PrivateKey, error) {
	switch key := key.(type) {
	case ed25519.PrivateKey:
		return key, nil
	case *ed25519.PrivateKey:
		return *key, nil
	case *rsa.PrivateKey:
		return nil, unsupported("RSA")
	case *ecdsa.PrivateKey:
		return nil, unsupported("ECDSA " + key.Params().Name)
	case *ecdh.PrivateKey:
		return nil, unsupported("X25519")
	}
	return nil, unsupported(fmt.Sprintf("%T", key))
}
