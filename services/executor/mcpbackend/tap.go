package mcpbackend

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/policy"
)

// A tap sits between the SDK's client and its connection. It takes results as
// they were written, since the SDK's types drop what they do not know and round
// numbers, and it lets no request out twice.
type tap struct {
	sdk.Connection
	transport sdk.Transport
	// waiting holds exchanges by request ID, and by progress token.
	waiting sync.Map
}

// An exchange is one request, and how far it got.
type exchange struct {
	// progress, if set, gets the parameters of each notification that carries token.
	token    string
	progress func(jsontext.Value)
	// dialogue, if set, goes into the request, and progress then gets log messages too.
	dialogue *policy.Dialogue

	request atomic.Pointer[jsonrpc.Request]
	result  atomic.Pointer[jsontext.Value]
	// sent is set from the moment that the upstream may have the request.
	sent atomic.Bool
	// status is that of the HTTP response, if there was one.
	status atomic.Int32
	// inSession is set if an HTTP request named a session, and complaint to the beginning of an error that answered it.
	inSession atomic.Bool
	complaint atomic.Pointer[string]
}

type exchangeKey struct{}

// exchangeOf returns the exchange that a context belongs to, or one that nobody reads.
func exchangeOf(ctx context.Context) *exchange {
	if x, ok := ctx.Value(exchangeKey{}).(*exchange); ok {
		return x
	}
	return &exchange{}
}

// ask returns the result of the one request that send makes through the SDK.
func (t *tap) ask(ctx context.Context, x *exchange, send func(context.Context) error) (jsontext.Value, error) {
	if x.progress != nil {
		t.waiting.Store(x.token, x)
		defer t.waiting.Delete(x.token)
	}
	err := send(context.WithValue(ctx, exchangeKey{}, x))
	if request := x.request.Load(); request != nil {
		t.waiting.Delete(request.ID)
	}
	if result := x.result.Load(); result != nil {
		return *result, nil
	} else if err == nil {
		err = errors.New("no result")
	} else if rpc := rpcError(err); rpc != nil {
		x.complaint.Store(&rpc.Message)
	}
	return nil, err
}

func (t *tap) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	t.Connection, err = t.transport.Connect(ctx)
	return t, err
}

func (t *tap) Close() error {
	if t.Connection == nil {
		return nil
	}
	return t.Connection.Close()
}

func (t *tap) Write(ctx context.Context, msg jsonrpc.Message) error {
	x, tapped := ctx.Value(exchangeKey{}).(*exchange)
	if request, ok := msg.(*jsonrpc.Request); !tapped || !ok || !request.IsCall() {
		// A cancellation inherits its call's context, and must not speak for it.
		ctx = context.WithValue(ctx, exchangeKey{}, &exchange{})
	} else if x.request.CompareAndSwap(nil, request) {
		t.waiting.Store(request.ID, x)
		if x.dialogue != nil {
			var err error
			if request.Params, err = withDialogue(request.Params, x.dialogue); err != nil {
				return err
			}
		}
	} else {
		return errors.New("the upstream wants the request again, and none is sent twice")
	}
	return t.Connection.Write(ctx, msg)
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	msg, err := t.Connection.Read(ctx)
	switch msg := msg.(type) {
	case *jsonrpc.Response:
		if found, ok := t.waiting.Load(msg.ID); ok && msg.Error == nil {
			x, result := found.(*exchange), jsontext.Value(bytes.Clone(msg.Result))
			x.result.CompareAndSwap(nil, &result)
			msg.Result = []byte("{}")
			if x.request.Load().Method == "tools/list" {
				msg.Result = toolsWithHeaders(result)
			}
		}
	case *jsonrpc.Request:
		var params struct {
			Token string `json:"progressToken"`
		}
		if msg.Method == "notifications/progress" && json.Unmarshal(msg.Params, &params) == nil {
			if found, ok := t.waiting.Load(params.Token); ok {
				found.(*exchange).progress(jsontext.Value(msg.Params))
			}
		}
	}
	return msg, err
}

// toolsWithHeaders is what the SDK has to know of a listing: the tools whose arguments it must repeat in HTTP headers.
func toolsWithHeaders(listing jsontext.Value) []byte {
	var page struct {
		Tools []jsontext.Value `json:"tools"`
	}
	if mark := []byte(`"x-mcp-header"`); bytes.Contains(listing, mark) && json.Unmarshal(listing, &page) == nil {
		page.Tools = slices.DeleteFunc(page.Tools, func(tool jsontext.Value) bool { return !bytes.Contains(tool, mark) })
		if data, err := json.Marshal(page); err == nil {
			return data
		}
	}
	return []byte("{}")
}

func rpcError(err error) *jsonrpc.Error {
	failure, _ := errors.AsType[*jsonrpc.Error](err)
	// The SDK marks failures of its own with codes from this range.
	if failure != nil && failure.Code >= -32005 && failure.Code <= -32003 {
		return nil
	}
	return failure
}
