package bridge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
)

const (
	withdrawWithin = 5 * time.Second
	maxPending     = 1000
)

// openCalls are those of the client's that may still wait.
type openCalls struct {
	// ids are the intents and plans that an answer has called open.
	ids map[intent.ID]bool
	// unanswered are the calls that are held or were cancelled, and so have no ID yet.
	unanswered map[callKey]bool
}

// A callKey stands for a tool and its arguments, however those are spelled.
type callKey [sha256.Size]byte

func keyOf(tool string, arguments jsontext.Value) callKey {
	var members map[string]jsontext.Value
	_ = json.Unmarshal(arguments, &members) // The gateway makes no intent of others.
	delete(members, policy.WhyArgument)
	text, _ := json.Marshal(members)
	canonical := jsontext.Value(text)
	_ = canonical.Canonicalize(jsontext.CanonicalizeRawInts(false))
	return sha256.Sum256(fmt.Appendf(nil, "%q%s", tool, canonical))
}

// keys returns that of a tool call, or those of a plan's steps.
func (e envelope) keys() (keys []callKey) {
	if e.Method != "tools/call" {
		return nil
	} else if e.Params.Name != api.ToolPlan {
		return []callKey{keyOf(e.Params.Name, e.Params.Arguments)}
	}
	var plan struct {
		Steps []api.CallRequest `json:"steps"`
	}
	_ = json.Unmarshal(e.Params.Arguments, &plan) // As above.
	for _, step := range plan.Steps {
		keys = append(keys, keyOf(step.Tool, step.Arguments))
	}
	return keys
}

func (o openCalls) sent(call envelope) {
	for _, key := range call.keys() {
		o.unanswered[key] = true
	}
}

func (o openCalls) answered(call, answer envelope) {
	for _, key := range call.keys() {
		delete(o.unanswered, key)
	}
	for _, h := range []handle{answer.Result.Meta.Intent, answer.Result.Meta.Plan} {
		if id := intent.ID(h.ID); id.Valid() && intent.Status(h.Status).Open() {
			o.ids[id] = true
		} else {
			delete(o.ids, id)
		}
	}
}

// withdraw takes back the client's calls that still wait, since nobody is left to use their outcomes.
func (b *Bridge) withdraw(ctx context.Context) {
	b.mu.Lock()
	ids, unanswered, agent := maps.Clone(b.open.ids), maps.Clone(b.open.unanswered), b.agent
	header := b.claims(http.Header{})
	b.mu.Unlock()
	if len(ids)+len(unanswered) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawWithin)
	defer cancel()
	gate, err := b.Gateway(ctx)
	if err != nil {
		b.Log.Warn("withdrawing the calls that wait", "error", err)
		return
	}
	if len(unanswered) > 0 {
		pending, err := gate.Intents(ctx, client.Filter{Status: intent.Pending}, maxPending)
		if err != nil {
			b.Log.Warn("finding the calls that wait", "error", err)
		}
		for _, in := range pending.Intents {
			if in.Caller.Agent == agent && in.Caller.Project == claim(b.Project, maxProjectBytes) && unanswered[keyOf(in.Tool, in.Arguments)] {
				ids[in.ID] = true
			}
		}
	}
	for id := range ids {
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"id":%q}}}`, api.ToolWithdraw, id)
		response, err := gate.Forward(ctx, header, message)
		if err != nil {
			b.Log.Warn("withdrawing a call", "intent", id, "error", err)
			continue
		}
		_, _ = io.Copy(io.Discard, response.Body) // One that has ended meanwhile is left as it is.
		_ = response.Body.Close()
		b.mu.Lock()
		delete(b.open.ids, id)
		b.mu.Unlock()
	}
}
