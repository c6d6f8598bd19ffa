package mcpbackend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/policy"
)

var errDown = errors.New(Down.Message)

// List returns the upstream's resources, resource templates or prompts.
func (u *Upstream) List(ctx context.Context, kind policy.Readable) (items []jsontext.Value, err error) {
	s, _ := u.current(ctx)
	if s == nil {
		return nil, errDown
	}
	items, err = list(ctx, s, string(kind), func(ctx context.Context, cursor string) (sdk.Result, error) {
		switch kind {
		case policy.Resources:
			return s.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
		case policy.Templates:
			return s.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
		default:
			return s.ListPrompts(ctx, &sdk.ListPromptsParams{Cursor: cursor})
		}
	})
	return slices.DeleteFunc(items, func(item jsontext.Value) bool { return !item.IsValid() || !keepable(new(item.Clone())) }), err
}

// Read returns the result of reading a resource or a prompt, or of completing one's argument.
func (u *Upstream) Read(ctx context.Context, read policy.Read, most int) (jsontext.Value, error) {
	s, _ := u.current(ctx)
	if s == nil {
		return nil, errDown
	}
	result, err := s.tap.ask(ctx, u.exchange(read.Dialogue), func(ctx context.Context) (err error) {
		switch {
		case read.Complete != "":
			ref := &sdk.CompleteReference{Type: "ref/resource", URI: read.Name}
			if read.Kind == policy.Prompts {
				ref = &sdk.CompleteReference{Type: "ref/prompt", Name: read.Name}
			}
			_, err = s.Complete(ctx, &sdk.CompleteParams{
				Ref: ref, Argument: sdk.CompleteParamsArgument{Name: read.Complete, Value: read.Arguments[read.Complete]},
				Context: &sdk.CompleteContext{Arguments: read.Arguments},
			})
		case read.Kind == policy.Prompts:
			_, err = s.GetPrompt(ctx, &sdk.GetPromptParams{Name: read.Name, Arguments: read.Arguments})
		default:
			_, err = s.ReadResource(ctx, &sdk.ReadResourceParams{URI: read.Name})
		}
		return err
	})
	switch {
	case rpcError(err) != nil:
		return nil, rpcError(err)
	case err != nil:
		return nil, errDown
	case !keepable(&result) || len(result) > most:
		return nil, fmt.Errorf("the upstream's answer is unsound, or larger than the limit of %d bytes", most)
	}
	return result, nil
}

// ErrorCode returns the JSON-RPC code of an upstream's error, or zero for any other.
func ErrorCode(err error) int64 {
	if rpc := rpcError(err); rpc != nil {
		return rpc.Code
	}
	return 0
}
