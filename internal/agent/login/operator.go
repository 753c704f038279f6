package login

import (
	"context"
	"fmt"
	"slices"

	"github.com/mandat/mandat/internal/wire/api"
	"github.com/mandat/mandat/internal/wire/client"
	"github.com/mandat/mandat/internal/wire/credential"
)

// CheckOfferedToOperators asks an authority whether people can sign a command line in there.
func CheckOfferedToOperators(ctx context.Context, authority *client.Client) error {
	metadata, err := readMetadata(ctx, authority)
	if err == nil && !slices.Contains(metadata.Details, api.OperatorDetailsType) {
		return fmt.Errorf("the authority at %s %w for operators", authority.Issuer, ErrNotOffered)
	}
	return err
}

// BeginAsOperator is [Begin] for a key that acts with the person's roles, and holds no delegation.
func BeginAsOperator(ctx context.Context, authority *client.Client) (*Flow, error) {
	return begin(ctx, authority, api.OperatorDetails, redeemAsOperator)
}

// A key that could not be kept is gone, so nothing is left to end.
func redeemAsOperator(ctx context.Context, f *Flow, code string, keep func(credential.Credential) error) error {
	stay, err := client.Call(ctx, f.client, api.OperatorLogin, api.OperatorCode{Code: code, Verifier: f.verifier})
	if err != nil {
		return err
	}
	return keep(credential.Credential{Issuer: f.client.Issuer, Key: f.client.Key, Operator: &stay})
}
