package audit

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/mandat/mandat/did"
)

// Checkpoint is a log key's signed statement of the log's size and root hash.
// Its text is a signed note in the form of c2sp.org/tlog-checkpoint, with the
// key's DID as both the origin and the signer's name.
type Checkpoint struct {
	Key did.DID
	tlog.Tree
}

// Signer signs checkpoints.
type Signer struct{ note noteSigner }

type noteSigner struct {
	note.Verifier
	sign func([]byte) []byte // closes over the key, where no fmt verb can reach it
}

func (s noteSigner) Sign(message []byte) ([]byte, error) { return s.sign(message), nil }

// NewSigner returns a Signer for the log's key.
func NewSigner(key ed25519.PrivateKey) (*Signer, error) {
	id, err := did.FromPublicKey(key.Public().(ed25519.PublicKey))
	if err != nil {
		return nil, err
	}
	verifier, err := noteVerifier(id)
	return &Signer{noteSigner{verifier, func(message []byte) []byte { return ed25519.Sign(key, message) }}}, err
}

// Sign returns the text of a checkpoint.
func (s *Signer) Sign(tree tlog.Tree) (string, error) {
	signed, err := note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", s.note.Name(), tree.N, tree.Hash)}, s.note)
	return string(signed), err
}

func noteVerifier(key did.DID) (note.Verifier, error) {
	text, err := note.NewEd25519VerifierKey(key.String(), key.PublicKey())
	if err != nil {
		return nil, err
	}
	return note.NewVerifier(text)
}

// OpenCheckpoint checks that a checkpoint is signed by the key that it names.
// Whether that is the log's key is for the caller to know.
func OpenCheckpoint(text string) (c Checkpoint, err error) {
	malformed := errors.New("the checkpoint is malformed")
	lines := strings.SplitN(text, "\n", 4)
	if len(lines) != 4 {
		return c, malformed
	}
	if c.Key, err = did.Parse(lines[0]); err != nil {
		return c, fmt.Errorf("the checkpoint's key: %w", err)
	}
	verifier, err := noteVerifier(c.Key)
	if err != nil {
		return c, err
	}
	opened, err := note.Open([]byte(text), note.VerifierList(verifier))
	if err != nil {
		return c, fmt.Errorf("the checkpoint is not as %s signed it", c.Key)
	}
	_, loose := base64.StdEncoding.Strict().DecodeString(opened.Sigs[0].Base64)
	if c.N, err = strconv.ParseInt(lines[1], 10, 64); err != nil || c.N < 0 || loose != nil {
		return c, malformed
	}
	c.Hash, err = parseHash(lines[2])
	return c, err
}

// parseHash accepts one spelling of a hash, so that no change to it goes unseen.
func parseHash(text string) (tlog.Hash, error) {
	hash, err := tlog.ParseHash(text)
	if err != nil || hash.String() != text {
		return hash, errors.New("a hash is malformed")
	}
	return hash, nil
}
