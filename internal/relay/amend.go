package relay

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/intent"
)

// Amend has the mcp service, which alone makes intents, take up an approver's change.
const Amend Route[Amending, Amended] = "nodgate.relay.amend"

// Amending asks whether an intent could be given these arguments or, without any, for the successor of one that has been amended.
type Amending struct {
	Ref       intent.Ref     `json:"ref"`
	Arguments jsontext.Value `json:"arguments,omitzero"`
}

// Amended names the successor, or says why there is none. Its digest is known only once it has been made.
type Amended struct {
	ID      intent.ID       `json:"id,omitempty"`
	Digest  intent.Digest   `json:"digest,omitempty"`
	Refusal *intent.Refusal `json:"refusal,omitzero"`
}
