package mcp

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

// An older client that gives up on a call says so in a request of its own, to
// any replica, and can leave the call's stream open. Whatever is then written
// there is thrown away, so it must not count as read.
//
// Without sessions, two clients of one caller can use the same request ID. The
// other's call is then answered early with how it stands, which loses nothing.

// observe sees each request before the SDK serves it.
func (s *Server) observe(ctx context.Context, request sdk.StreamableHTTPRequestSummary) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	switch {
	case request.RequestID.IsValid():
		x.id, x.key, x.body = request.RequestID, requestKey(x.caller, request.RequestID), nil
		s.underWay.add(x.key, x.response)
	case request.Method == "notifications/cancelled" && x.body != nil:
		id, ok := cancelledID(x.body)
		if !ok {
			return
		}
		if err := relay.Cancelled.Tell(s.Relay.Conn, requestKey(x.caller, id)); err != nil {
			s.Log.Warn("passing on a cancellation", "error", err)
		}
	}
}

func cancelledID(body []byte) (jsonrpc.ID, bool) {
	var notice struct {
		Params struct {
			RequestID jsontext.Value `json:"requestId"`
		} `json:"params"`
	}
	if json.Unmarshal(body, &notice) != nil {
		return jsonrpc.ID{}, false
	}
	// Read as a message's ID, it is exactly what the SDK made of the call's.
	message, _ := jsonrpc.DecodeMessage(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"ping","id":%s}`, notice.Params.RequestID))
	request, ok := message.(*jsonrpc.Request)
	if !ok {
		return jsonrpc.ID{}, false
	}
	return request.ID, request.ID.IsValid()
}

func requestKey(caller intent.Principal, id jsonrpc.ID) string {
	return intent.Hash(caller.Tenant, caller.Subject, caller.Client, fmt.Sprintf("%#v", id.Raw()))
}

func (s *Server) cancel(key string) {
	for _, r := range s.underWay.all(key) {
		r.abandon()
	}
}
