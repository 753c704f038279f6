package issuer

import (
	"cmp"
	"context"
	"errors"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/gate"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/signals"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
)

const (
	signalsPath    = "/v1/signals"
	formType       = "application/x-www-form-urlencoded"
	eventType      = "application/secevent+jwt"
	maxSignalBytes = 64 << 10
	signalTimeout  = time.Minute
)

func (s *Server) signal(w http.ResponseWriter, r *http.Request) error {
	w.Header().Set("Cache-Control", "no-store")
	switch mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType {
	case formType:
		return s.logout(w, r)
	case eventType:
		return s.pushedEvent(w, r)
	}
	return api.InvalidRequest.Errorf("the Content-Type must be %s for a logout token, or %s for a pushed event", formType, eventType)
}

// logout answers as OpenID Connect Back-Channel Logout 1.0 has it: any failure is a 400.
func (s *Server) logout(w http.ResponseWriter, r *http.Request) error {
	body, release, err := s.gates.Read(w, r, gate.Sender{}, formType, maxSignalBytes)
	defer release()
	if err == nil {
		form, _ := url.ParseQuery(string(body)) // only one parameter matters
		if tokens := form["logout_token"]; len(tokens) == 1 {
			err = s.heed(r.Context(), provider.Logout, tokens[0])
		} else {
			err = api.InvalidRequest.Errorf("the form must have one logout_token")
		}
	}
	if err == nil {
		w.WriteHeader(http.StatusOK)
		return nil
	}
	refusal := s.signalRefusal(err)
	if !api.Unavailable.Is(refusal) {
		refusal = api.InvalidRequest.Errorf("%s", refusal.Message)
	}
	refusal.Status = http.StatusBadRequest
	return refusal
}

// pushedEvent answers as RFC 8935 has it. A transmitter tries again after a 503, and not after a 400.
func (s *Server) pushedEvent(w http.ResponseWriter, r *http.Request) error {
	body, release, err := s.gates.Read(w, r, gate.Sender{}, eventType, maxSignalBytes)
	defer release()
	if err == nil {
		err = s.heed(r.Context(), provider.SecurityEvent, string(body))
	}
	if err == nil {
		w.WriteHeader(http.StatusAccepted)
		return nil
	}
	refusal := s.signalRefusal(err)
	if api.Unavailable.Is(refusal) {
		return refusal
	}
	w.Header().Set("Content-Language", "en")
	api.Write(w, http.StatusBadRequest, map[string]string{"err": refusal.Code, "description": refusal.Message})
	return nil
}

// signalRefusal logs, since a provider seldom shows anyone what it was answered.
func (s *Server) signalRefusal(err error) *api.Error {
	refusal, ok := errors.AsType[*api.Error](err)
	if !ok {
		s.authority.Log.Error("cannot act on a signal", "error", err)
		return api.Unavailable.Errorf("the authority could not act on the signal").WithHint("try again; its log has the cause")
	}
	s.refusedSignals.Do(func() { s.authority.Log.Warn("refused a signal", "error", err) })
	return new(*refusal)
}

// heed goes on if the provider hangs up: few send a logout twice.
func (s *Server) heed(ctx context.Context, form provider.SignalForm, token string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), signalTimeout)
	defer cancel()
	var received []provider.Signal
	err := s.gates.Signals.Pass(ctx, "", func() (err error) {
		received, err = s.providers.Signals(ctx, form, strings.TrimSpace(token))
		return err
	})
	if err != nil || len(received) == 0 {
		return err
	}
	for _, signal := range received {
		err = cmp.Or(err, s.gates.Signals.Pass(ctx, signal.Provider, func() error { return signals.Heed(ctx, s.authority, signal) }))
	}
	if err == nil {
		// An iat counts whole seconds, so a token from the signal's own second is refused.
		// Once that is over, whoever waited for this answer can sign in at once.
		client.Sleep(ctx, min(time.Second, received[0].Issued.Add(time.Second).Sub(s.authority.Now())))
	}
	return err
}
