package mcp

import (
	"crypto/rand"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/intent"
)

// connectRequest names the gateway's own request for input, among any of an upstream.
const connectRequest = "nodgate/connect"

// A program is one client of one caller, as far as a server without sessions can tell.
type program struct {
	intent.Party
	client, userAgent string
}

const rememberedPrograms = 10_000

func (x *exchange) program() program {
	return program{x.caller.Party(), x.caller.Client, intent.Hash(x.request.UserAgent())}
}

// noteCapabilities remembers whether a client before revision 2026-07-28 opens pages, which it says only once.
// A replica that has not heard that gives it the link as text.
func (s *Server) noteCapabilities(x *exchange, request sdk.Request) {
	if params, ok := request.GetParams().(*sdk.InitializeParams); ok && params != nil {
		can := params.Capabilities
		s.opensPages.Add(x.program(), can != nil && can.Elicitation != nil && can.Elicitation.URL != nil)
	}
}

// takeConnection takes the client's answer to elicit out of its turn, and reports whether there was one.
func (x *exchange) takeConnection() (answered bool) {
	response, answered := x.turn.responses[connectRequest]
	result, _ := response.(*sdk.ElicitResult)
	x.connecting = result != nil && result.Action == "accept"
	if delete(x.turn.responses, connectRequest); answered && len(x.turn.responses) == 0 {
		x.turn.responses = nil
	}
	return answered
}

// elicit has the client open the page of the refusal that a call met. It returns neither result nor error if the client cannot.
func (s *Server) elicit(x *exchange, meta sdk.Meta) (*readResult, error) {
	if x.refusal == nil || x.refusal.Link == "" {
		return nil, nil
	}
	page := &sdk.ElicitParams{Mode: "url", URL: x.refusal.Link, Message: "Connect your own account, so that this call can run as you."}
	if !modern(meta) {
		if opens, _ := s.opensPages.Get(x.program()); !opens {
			return nil, nil
		}
		page.ElicitationID = rand.Text()
		fault, _ := errors.AsType[*jsonrpc.Error](sdk.URLElicitationRequiredError([]*sdk.ElicitParams{page}))
		fault.Message = x.refusal.Message
		return nil, fault
	}
	declared, _ := meta[sdk.MetaKeyClientCapabilities].(map[string]any)
	if modes, _ := declared["elicitation"].(map[string]any); modes["url"] == nil {
		return nil, nil
	}
	return &readResult{members: map[string]any{"resultType": "input_required", "inputRequests": map[string]any{
		connectRequest: map[string]any{"method": "elicitation/create", "params": map[string]string{"mode": page.Mode, "url": page.URL, "message": page.Message}},
	}}}, nil
}
