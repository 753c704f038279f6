package demo

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

func TestLiveHasWorkForAnApproverAndLeavesNothing(t *testing.T) {
	ctx, end := context.WithCancel(t.Context())
	defer end()
	var data string
	var waiting api.ApprovalList
	err := Live(ctx, func(c Console) error {
		defer end()
		data = c.Data
		own, err := credential.Load(filepath.Join(data, "operator.json"))
		if err != nil {
			return err
		}
		operator, err := client.New(own.Issuer, own.Key, client.Options{})
		if err == nil {
			waiting, err = client.Call(ctx, operator, api.Approvals, api.ApprovalQuery{})
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	planned := map[bool]int{}
	for _, a := range waiting.Approvals {
		planned[a.Plan != ""]++
	}
	if planned[false] != 1 || planned[true] != 3 {
		t.Errorf("%d calls and %d planned ones wait, want 1 and 3", planned[false], planned[true])
	}
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the demo's folder is left: %v", err)
	}
}
