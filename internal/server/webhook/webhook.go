// Package webhook sends signed notices, as the Standard Webhooks scheme has it.
package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
)

const (
	// Timeout bounds one attempt.
	Timeout        = 5 * time.Second
	minSecretBytes = 24
)

// Sender posts to one URL. That URL is often a secret itself, and is kept out
// of errors.
type Sender struct {
	url       string
	secret    []byte
	transport http.RoundTripper
}

// New returns a sender, which also trusts the certificates in caFile. A secret of
// the form "whsec_BASE64" is decoded. Any other is the key as it is written.
func New(target, secret, caFile string, log *slog.Logger) (_ *Sender, err error) {
	if !client.IsProtected(target) {
		return nil, errors.New("the webhook's url must be https, or http on loopback")
	}
	key := []byte(secret)
	encoded, standard := strings.CutPrefix(secret, "whsec_")
	if standard {
		if key, err = base64.StdEncoding.DecodeString(encoded); err != nil {
			return nil, errors.New("the webhook's secret is not base64 after whsec_")
		}
	}
	if len(key) < minSecretBytes {
		return nil, fmt.Errorf("the webhook's secret needs at least %d bytes", minSecretBytes)
	}
	if !standard {
		log.Warn("the webhook's secret does not start with whsec_, so it signs as written, and Standard Webhooks libraries will reject the notices; " +
			"give such a receiver whsec_ and the base64 of the secret's text, or give both sides a new secret: whsec_$(openssl rand -base64 32)")
	}
	transport, err := client.Trusting(caFile)
	if err != nil {
		return nil, err
	}
	return &Sender{target, key, transport}, nil
}

// Send makes one attempt, and follows no redirect. A repeated notice keeps its id.
func (s *Sender) Send(ctx context.Context, id string, body []byte, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's url is malformed")
	}
	timestamp := strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	if user := req.URL.User; user != nil { // a transport alone would drop it
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Webhook-Id", id)
	req.Header.Set("Webhook-Timestamp", timestamp)
	req.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered HTTP %d", resp.StatusCode)
	}
	return nil
}
