package mcpbackend

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

var errDown = errors.New(Down.Message)

// List returns the upstream's resources, resource templates or prompts, as the caller's session has them.
func (u *Upstream) List(ctx context.Context, caller intent.Principal, kind policy.Readable) (items []jsontext.Value, err error) {
	err = errDown
	u.use(ctx, caller, func(l *lease) (again bool) {
		items, err = l.session.list(ctx, kind)
		return u.lostListing(l, err)
	})
	return slices.DeleteFunc(items, func(item jsontext.Value) bool { return !item.IsValid() || !keepable(new(item.Clone())) }), err
}

func (s *session) list(ctx context.Context, kind policy.Readable) ([]jsontext.Value, error) {
	return list(ctx, s, string(kind), func(ctx context.Context, cursor string) (sdk.Result, error) {
		switch kind {
		case policy.Resources:
			return s.ListResources(ctx, &sdk.ListResourcesParams{Cursor: cursor})
		case policy.Templates:
			return s.ListResourceTemplates(ctx, &sdk.ListResourceTemplatesParams{Cursor: cursor})
		default:
			return s.ListPrompts(ctx, &sdk.ListPromptsParams{Cursor: cursor})
		}
	})
}

// Read returns the result of reading a resource or a prompt, or of completing one's argument.
func (u *Upstream) Read(ctx context.Context, caller intent.Principal, read policy.Read, most int) (result jsontext.Value, err error) {
	err = errDown
	u.use(ctx, caller, func(l *lease) (again bool) {
		x := u.exchange(read.Dialogue)
		result, err = l.session.read(ctx, x, read)
		return err != nil && (u.lostInBand(ctx, l, x, err) || u.lost(l, x, err))
	})
	switch {
	case rpcError(err) != nil:
		return nil, rpcError(err)
	case err != nil:
		return nil, errDown
	case !keepable(&result):
		return nil, errors.New("the upstream's answer is unsound or nested too deeply")
	}
	return result, u.CheckSize(result, most)
}

// CheckSize refuses an answer that is larger than most, or than NATS can carry.
func (u *Upstream) CheckSize(answer jsontext.Value, most int) error {
	if limit := u.limit(most); len(answer) > limit.bytes {
		return fmt.Errorf("the upstream's answer has %d bytes, and %s allows %d", len(answer), limit.name, limit.bytes)
	}
	return nil
}

func (s *session) read(ctx context.Context, x *exchange, read policy.Read) (jsontext.Value, error) {
	return s.tap.ask(ctx, x, func(ctx context.Context) (err error) {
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
}

// ErrorCode returns the JSON-RPC code of an upstream's error, or zero for any other.
func ErrorCode(err error) int64 {
	if rpc := rpcError(err); rpc != nil {
		return rpc.Code
	}
	return 0
}
