package keys

import (
	"bytes"
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/server/store"
)

func TestVault(t *testing.T) {
	if _, err := NewVault([]byte("a password")); err == nil {
		t.Error("accepted a short secret")
	}
	vault, _ := NewVault(bytes.Repeat([]byte{1}, MinSecretBytes))
	key, other := vault.New(ForTokens, time.Now()), vault.New(ForTokens, time.Now())
	private, err := vault.Open(key)
	if err != nil || !private.Public().(ed25519.PublicKey).Equal(ed25519.PublicKey(key.Public)) || bytes.Contains(key.Sealed, private.Seed()) {
		t.Fatalf("the key is not sealed whole: %v", err)
	}
	wrong, _ := NewVault(bytes.Repeat([]byte{2}, MinSecretBytes))
	if _, err := wrong.Open(key); err == nil {
		t.Error("opened under another secret")
	}
	for name, change := range map[string]func(*store.Key){
		"public key": func(k *store.Key) { k.Public = other.Public },
		"id":         func(k *store.Key) { k.ID = other.ID },
		"purpose":    func(k *store.Key) { k.Purpose = "other" },
		"version":    func(k *store.Key) { k.Sealed = append([]byte{2}, k.Sealed[1:]...) },
		"length":     func(k *store.Key) { k.Sealed = k.Sealed[:1] },
	} {
		changed := key
		change(&changed)
		if _, err := vault.Open(changed); err == nil {
			t.Errorf("opened with another %s", name)
		}
	}
}
