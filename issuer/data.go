package issuer

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/mandat/mandat/did"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/wire/credential"
)

// operatorFile is the first operator's credential, in the data folder.
const operatorFile = "operator.json"

// ensureOperator enrols the first operator. The file is written first, so that a
// crash cannot leave an authority that nobody can operate.
func (s *Server) ensureOperator(ctx context.Context, dataDir string) error {
	path := filepath.Join(dataDir, operatorFile)
	enrolled, err := s.authority.EnrolFirstOperator(ctx, func() (did.DID, error) {
		own, err := credential.Load(path)
		if errors.Is(err, fs.ErrNotExist) {
			own = credential.Credential{Issuer: s.URL(), Key: did.NewKey()}
			err = datadir.ReplaceFile(path, own.Marshal())
		}
		if err != nil {
			return did.DID{}, err
		}
		return own.Key.DID(), nil
	})
	if err != nil {
		return err
	}
	if enrolled {
		s.authority.Log.Info("enrolled the first operator", "credential", path)
	}
	// The operator may have moved the file elsewhere.
	if own, err := credential.Load(path); err == nil && own.Issuer != s.URL() {
		s.authority.Log.Warn("the authority's URL has changed; other credentials still name the old one", "was", own.Issuer)
		own.Issuer = s.URL()
		return datadir.ReplaceFile(path, own.Marshal())
	}
	return nil
}
