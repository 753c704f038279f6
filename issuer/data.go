package issuer

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/credential"
	"github.com/mandat/mandat/internal/datadir"
)

// operatorFile is the first operator's credential, in the data folder.
const operatorFile = "operator.json"

// ensureOperator enrols the first operator. The file is written first, so that a
// crash cannot leave an authority that nobody can operate.
func (s *Server) ensureOperator(ctx context.Context, dataDir string) error {
	path := filepath.Join(dataDir, operatorFile)
	operated, err := s.authority.HasOperator(ctx)
	if err != nil {
		return err
	}
	own, err := credential.Load(path)
	fresh := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && operated:
		return nil // the operator has moved it elsewhere
	case fresh:
		own.Key = did.NewKey()
	case err != nil:
		return err
	}
	if own.Issuer != s.URL() {
		if !fresh {
			s.authority.Log.Warn("the authority's URL has changed; other credentials still name the old one", "was", own.Issuer)
		}
		own.Issuer = s.URL()
		if err := datadir.ReplaceFile(path, own.Marshal()); err != nil {
			return err
		}
	}
	if operated {
		return nil
	}
	enrolled, err := s.authority.EnrolFirstOperator(ctx, own.Key.DID())
	switch {
	case enrolled:
		s.authority.Log.Info("enrolled the first operator", "credential", path)
	case err == nil && fresh: // another replica was first
		return os.Remove(path)
	}
	return err
}
