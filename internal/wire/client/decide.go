package client

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/wire/api"
)

// Evaluate asks the host verifier about a call. Only a verdict that says so
// allows it.
func (c *Client) Evaluate(ctx context.Context, accessToken string, e api.Evaluation) (api.Verdict, error) {
	return c.evaluate(ctx, api.EvaluationPath, accessToken, e)
}

// Question asks what Evaluate would answer now. It is free, and allows nothing.
func (c *Client) Question(ctx context.Context, accessToken string, e api.Evaluation) (api.Verdict, error) {
	e.Context.IdempotencyKey = "" // each copy would be recorded
	return c.evaluate(ctx, api.QuestionPath, accessToken, e)
}

func (c *Client) evaluate(ctx context.Context, path, accessToken string, e api.Evaluation) (api.Verdict, error) {
	var verdict api.Verdict
	body, err := json.Marshal(e)
	if err != nil {
		return verdict, fmt.Errorf("the call's arguments: %s", api.DescribeJSONError(err))
	}
	r := Request{Path: path, ContentType: "application/json", Body: body, AccessToken: accessToken}
	r.Hedged = e.Context.IdempotencyKey != ""
	if err := c.Do(ctx, r, &verdict); err != nil {
		return api.Verdict{}, err
	}
	return verdict, nil
}

// AwaitApproval returns nil once a request or a whole plan is approved, and a refusal
// if it ends in any other way.
func (c *Client) AwaitApproval(ctx context.Context, id string) error {
	status, err := c.AwaitAnswers(ctx, id)
	if err != nil {
		return err
	}
	return status.Refusal()
}

// AwaitAnswers returns once every call of a request or a plan has its answer.
func (c *Client) AwaitAnswers(ctx context.Context, id string) (api.ApprovalStatus, error) {
	for {
		status, err := Call(ctx, c, api.AwaitApproval, api.ApprovalRef{ID: id})
		switch {
		case ctx.Err() != nil:
			return api.ApprovalStatus{}, ctx.Err()
		case isTransient(err):
			Sleep(ctx, 2*firstPause)
		case err != nil || status.State != api.Pending:
			return status, err
		}
	}
}
