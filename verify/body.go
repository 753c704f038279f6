package verify

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/mandat/mandat/internal/check"
	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/dpop"
	"github.com/mandat/mandat/internal/wire/intake"
)

var errOtherBody = errors.New("the body is not the one that the proof signs")

// body is a request's body, if the check has to answer for it.
type body struct {
	held *intake.Body
	// own says that the check holds it, and not a gateway that will forward it.
	own bool
	err error
}

// bodyOf makes a body count against the sender's lead and, if the proof signs
// it, holds it to that before anybody sees it. It reads nothing. A handler that
// took the body has put it in read.
func (v *Verifier) bodyOf(w http.ResponseWriter, r *http.Request, sender check.Sender, read Call) (b body) {
	b.held, _ = r.Body.(*intake.Body)
	// The closure goes to the heap, and with it all that it names.
	want, args, mayBeDrained := sender.Proof.BodyHash, read.Args, r.ContentLength != 0 && read.Body == nil
	signed := func(data []byte) error {
		if len(data) == 0 && mayBeDrained {
			data = args // the handler has drained the request
		}
		if dpop.Hash(data) != want {
			return errOtherBody
		}
		return nil
	}
	switch {
	case sender.Proof.BodyHash == "":
	case read.Body != nil:
		b.err = signed(read.Body)
	case r.Body == nil || r.Body == http.NoBody:
		b.err = signed(nil)
	default:
		if b.held == nil {
			b.held, b.own = intake.Hold(w, r, v.room, v.config.MaxBody), true
		}
		b.held.Check, b.held.Limit = signed, min(b.held.Limit, v.config.MaxBody)
	}
	if b.held != nil {
		b.held.Owner = sender.Token.Lead()
	}
	return b
}

// release ends the check's part. An admitted body is then the handler's to keep.
func (b body) release() {
	if b.own {
		b.held.Release()
	}
}

// refusal says what is wrong with the body so far or, if told to read it, at all.
func (b body) refusal(read bool) *api.Refusal {
	err := b.err
	if err == nil && b.held != nil {
		if read {
			_, _ = b.held.Bytes() // Err has the error
		}
		err = b.held.Err()
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, intake.ErrTooLarge):
		return api.Refuse(api.ReasonTooLarge, fmt.Sprintf("the body is over %d bytes", b.held.Limit), "send less at once")
	case errors.Is(err, intake.ErrBusy), errors.Is(err, intake.ErrSlow):
		return api.Refuse(api.ReasonUnavailable, err.Error(), check.HintRetry)
	case errors.Is(err, errOtherBody):
		return api.Refuse(api.ReasonInvalidProof, err.Error(), check.HintProof)
	}
	return api.Refuse(api.ReasonInvalidProof, err.Error(), check.HintRetry)
}
