package mcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/relay"
)

// A readResult is an upstream's result, or a list made from several.
type readResult struct {
	sdk.ResultBase
	members map[string]any
}

func (r *readResult) MarshalJSON() ([]byte, error) {
	members := maps.Clone(r.members)
	if len(r.Meta) > 0 {
		members["_meta"] = r.Meta
	}
	return json.Marshal(members, json.Deterministic(true))
}

// newReadResult has the members that the newer revisions require, and the older ones ignore.
func newReadResult(cacheable bool) *readResult {
	r := &readResult{members: map[string]any{"resultType": "complete"}}
	if cacheable {
		r.members["ttlMs"], r.members["cacheScope"] = 0, private.CacheScope
	}
	return r
}

// withReads answers for resources and prompts, and declares them where the configuration exposes any.
func (s *Server) withReads(ctx context.Context, method string, request sdk.Request, next sdk.MethodHandler) (sdk.Result, error) {
	x := ctx.Value(exchangeKey{}).(*exchange)
	switch request := request.(type) {
	case *sdk.ListResourcesRequest:
		return s.listReadable(x, policy.Resources), nil
	case *sdk.ListResourceTemplatesRequest:
		return s.listReadable(x, policy.Templates), nil
	case *sdk.ListPromptsRequest:
		return s.listReadable(x, policy.Prompts), nil
	case *sdk.ReadResourceRequest:
		p := request.Params
		return s.read(x, policy.Read{Kind: policy.Resources, Name: p.URI}, turn{meta: p.Meta, responses: p.InputResponses, state: p.RequestState})
	case *sdk.GetPromptRequest:
		p := request.Params
		return s.read(x, policy.Read{Kind: policy.Prompts, Name: p.Name, Arguments: p.Arguments}, turn{meta: p.Meta, responses: p.InputResponses, state: p.RequestState})
	case *sdk.CompleteRequest:
		if p := request.Params; p.Ref != nil && p.Argument.Name != "" {
			return s.read(x, completion(p), turn{})
		}
	}
	result, err := next(ctx, method, request)
	if err != nil {
		return result, err
	}
	switch result := result.(type) {
	case *sdk.InitializeResult:
		result.Instructions = s.introduce(x)
		s.declare(result.Capabilities)
	case *sdk.DiscoverResult:
		result.Instructions = s.introduce(x)
		s.declare(result.Capabilities)
	}
	return result, nil
}

func completion(p *sdk.CompleteParams) policy.Read {
	read := policy.Read{Kind: policy.Templates, Name: p.Ref.URI, Complete: p.Argument.Name, Arguments: map[string]string{}}
	if p.Ref.Type == "ref/prompt" {
		read.Kind, read.Name = policy.Prompts, p.Ref.Name
	}
	if p.Context != nil {
		maps.Copy(read.Arguments, p.Context.Arguments)
	}
	read.Arguments[p.Argument.Name] = p.Argument.Value
	return read
}

func (s *Server) declare(capabilities *sdk.ServerCapabilities) {
	capabilities.Tools = &sdk.ToolCapabilities{ListChanged: true}
	for _, backend := range s.Policy.Current().Upstreams() {
		if backend.MCP.Interactive {
			capabilities.Logging = &sdk.LoggingCapabilities{}
		}
		if len(backend.Resources) > 0 {
			capabilities.Resources, capabilities.Completions = &sdk.ResourceCapabilities{}, &sdk.CompletionCapabilities{}
		}
		if len(backend.Prompts) > 0 {
			capabilities.Prompts, capabilities.Completions = &sdk.PromptCapabilities{}, &sdk.CompletionCapabilities{}
		}
	}
}

// sources returns the upstreams at which the caller may make the read.
func (s *Server) sources(x *exchange, read policy.Read) []*policy.Backend {
	return slices.DeleteFunc(slices.Clone(s.Policy.Current().Upstreams()), func(backend *policy.Backend) bool {
		_, permitted := backend.Permit(x.caller, read)
		return !permitted
	})
}

func (s *Server) fetch(x *exchange, backend *policy.Backend, read policy.Read) relay.Readout {
	request := relay.Reading{Read: read, Caller: x.caller, Backend: backend.Name}
	if backend.AsCaller() != nil {
		arrived := s.askExecutor(x.connection, x.visitor(), backend, relay.ToCall)
		if arrived.Refusal != nil {
			return relay.Readout{Error: arrived.Refusal.Message}
		}
		request.Account = arrived.Account
	}
	deadline, ctx, cancel := relay.Window(x.connection, request.Timeout(backend))
	defer cancel()
	request.Deadline = deadline
	reply, err := relay.Read.Ask(ctx, s.Relay, request)
	if err != nil {
		return relay.Readout{Error: "No executor answered. Try again later."}
	}
	return reply
}

// listReadable leaves out an upstream that does not answer.
func (s *Server) listReadable(x *exchange, kind policy.Readable) sdk.Result {
	backends := s.sources(x, policy.Read{Kind: kind})
	lists := make([][]jsontext.Value, len(backends))
	var asking sync.WaitGroup
	for i, backend := range backends {
		asking.Go(func() {
			_ = json.Unmarshal(s.fetch(x, backend, policy.Read{Kind: kind}).Result, &lists[i])
		})
	}
	asking.Wait()
	result := newReadResult(true)
	result.members[string(kind)] = slices.Concat(lists...)
	return result
}

// read asks the upstreams that may have the thing, in the order of their names, until one does.
func (s *Server) read(x *exchange, read policy.Read, t turn) (sdk.Result, error) {
	backends := s.sources(x, read)
	failed := &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "There is no such resource or prompt, or it is not yours to see."}
	if read.Kind == policy.Resources {
		failed.Data, _ = json.Marshal(map[string]string{"uri": read.Name}) // Without it, the error still stands.
	}
	if len(backends) == 0 || read.Name == "" {
		s.Notes.Note(entry.Refusal(entry.AccessRefused, x.caller, intent.CodeNotFound))
		return nil, failed
	}
	if s.Notes.Backlogged() {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The audit log cannot be written. Try again later."}
	}
	if err := s.Valve.AdmitRead(); err != nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	}
	for _, backend := range backends {
		read.Dialogue = t.dialogue(backend)
		reply := s.fetch(x, backend, read)
		result := readOut(reply.Result, read.Kind == policy.Resources, read.Dialogue != nil && read.Dialogue.Capabilities != nil)
		activity := entry.Activity{
			Action: entry.Read, Status: intent.Failed, Tenant: x.caller.Tenant, Subject: x.caller.Subject, Client: x.caller.Client,
			Tool: backend.Name + ":" + string(read.Kind),
		}
		if result != nil {
			activity.Status = intent.Succeeded
		}
		if s.Notes.Note(activity); result != nil {
			return result, nil
		}
		failed.Code, failed.Message = cmp.Or(reply.Code, jsonrpc.CodeInternalError), cmp.Or(reply.Error, "The upstream gave no complete result.")
	}
	return nil, failed
}

// readOut returns nil for what is neither a complete result nor, if that may pass, a request for input.
func readOut(raw jsontext.Value, cacheable, mayAsk bool) *readResult {
	var members, meta map[string]jsontext.Value
	if json.Unmarshal(raw, &members) != nil {
		return nil
	}
	result := newReadResult(cacheable)
	if kind := string(members["resultType"]); kind == `"input_required"` && mayAsk {
		clear(result.members)
	} else if kind != "" && kind != `"complete"` {
		return nil
	}
	_ = json.Unmarshal(members["_meta"], &meta) // Most results have none.
	result.Meta = foreignMeta(meta)
	for key, value := range members {
		if key != "_meta" && result.members[key] == nil {
			result.members[key] = value
		}
	}
	return result
}
