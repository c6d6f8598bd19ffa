package chat

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/services/approver"
)

// replayWindow outlasts a signed request, whose timestamp may be five minutes off either way.
const replayWindow = 10 * time.Minute

// Options are what every chat channel needs.
type Options struct {
	Approver   *approver.Approver
	Intents    *intents.Store
	Directives *directives.Book
	Channels   log.Log
	Policy     *policy.Source
	Notes      *notes.Notebook
	PublicURL  string
	// Inbox is set if there is one to link to.
	Inbox bool
	// Alone is set if no other process can share the store.
	Alone bool
	// Writable reports whether the store is worth waiting for.
	Writable func() bool
	Log      *slog.Logger
}

// A Desk is one channel's access to one tenant's intents.
type Desk struct {
	Options
	// Channel is its name in decisions and audit.
	Channel string
	Tenant  string
	// Team is the workspace or server in which accounts can be linked, or empty if they cannot.
	Team      string
	Approvers map[string]endpoint.ChatUser
}

// A User is somebody whom the channel has authenticated.
type User struct{ ID, Name string }

// Card returns what chat may show of an intent.
func (d *Desk) Card(in *intent.Intent) Card {
	return newCard(in, d.Policy.Current().Tool(in.Tool), d.Page(in.ID))
}

// Page returns the address of an intent in the inbox, or "" if that is off.
func (d *Desk) Page(id intent.ID) string {
	if !d.Inbox {
		return ""
	}
	return d.PublicURL + "/inbox/intents/" + string(id)
}

func (d *Desk) account(u User) control.Account {
	return control.Account{Channel: d.Channel, Team: d.Team, User: u.ID, Name: u.Name}
}

// Identify returns whom a user stands for. The map comes first, so that one
// account is never two voters; a link only brings back a mapped person who was revoked.
func (d *Desk) Identify(u User) (intent.Principal, error) {
	entry, mapped := d.Approvers[u.ID]
	p := intent.Principal{Tenant: d.Tenant, Subject: identity.CanonicalID(entry.Subject), Name: cmp.Or(entry.Name, u.Name), Email: entry.Email, Roles: entry.Roles}
	if state, now := d.Directives.Known(d.Tenant), time.Now(); !mapped || state.Void(p, now) {
		linked, ok := state.Linked(d.account(u), now)
		switch {
		case ok && d.Team != "" && (!mapped || linked.Is(p)):
			p = linked
		case mapped:
			return intent.Principal{}, d.refuse(p, "", intent.Refuse(intent.CodeRevoked, "Your access was revoked."))
		default:
			return intent.Principal{}, d.TurnAway("Your account is not linked to an approver.")
		}
	}
	p.Kind, p.Client, p.ApproverClient = intent.Person, d.Channel, true
	return p, nil
}

// Decide records a user's verdict, or audits why not.
func (d *Desk) Decide(ctx context.Context, u User, ticket Ticket, verdict intent.Verdict, reason string) (*intent.Intent, error) {
	by, err := d.Identify(u)
	if err != nil {
		return nil, err
	}
	id, ok := intent.ParseID(string(ticket.ID))
	if !ok {
		return nil, d.refuse(by, "", intent.ErrNotFound)
	}
	if verdict == intent.Approve {
		// Leaving the button out is not enough: an older card, or a bot, may still offer it.
		switch in, err := d.Approver.Get(ctx, by, id); {
		case errors.Is(err, intent.ErrNotFound): // Decide has the better words.
		case err != nil:
			return nil, err
		default:
			if card := d.Card(in); card.Status == intent.Pending && !card.Approvable() {
				code := intent.CodeWrongClient
				if in.Terms.StepUp {
					code = intent.CodeStepUpRequired
				}
				return nil, d.refuse(by, id, intent.Refuse(code, "%s %s", card.Caution, card.Elsewhere()))
			}
		}
	}
	return d.Approver.Decide(ctx, approver.Vote{By: by, Channel: d.Channel, Intent: id, Digest: ticket.Digest, Verdict: verdict, Reason: reason})
}

// TurnAway audits and returns the refusal of a request that stands for nobody.
func (d *Desk) TurnAway(why string) error {
	return d.refuse(intent.Principal{Tenant: d.Tenant}, "", intent.Refuse(intent.CodeUnauthenticated, "%s", why))
}

func (d *Desk) refuse(p intent.Principal, id intent.ID, refusal *intent.Refusal) error {
	activity := entry.Refusal(entry.DecisionRefused, p, refusal.Code)
	activity.Channel, activity.Intent = d.Channel, id
	d.Notes.Note(activity)
	return refusal
}

// ErrReplayed means that a signed request has been taken before.
var ErrReplayed = intent.Refuse(intent.CodeAlreadyDecided, "This request has been received before. Send a new one, with a new ID.")

// Once lets a signed request through once, on whichever replica it arrives.
func (d *Desk) Once(ctx context.Context, request string) error {
	seen := channels.NewBucket[bool](d.Channels, "seen")
	_, err := seen.Put(ctx, intent.Hash(d.Channel, d.Tenant, request), 0, true, replayWindow)
	if errors.Is(err, log.ErrConflict) {
		return d.refuse(intent.Principal{Tenant: d.Tenant}, "", ErrReplayed)
	}
	return err
}

// Explain words an error for a user of the channel's own team, to be shown to
// them alone. link is where they can link their account, if that would help.
func (d *Desk) Explain(u User, err error) (text, link string) {
	refusal := intent.AsRefusal(err)
	if refusal == nil {
		d.Log.Error("taking a decision", "channel", d.Channel, "error", err)
		return "nodgate's store is unavailable, so your answer may not have been recorded. If the card does not change, try again.", ""
	}
	if refusal.Code == intent.CodeUnauthenticated || refusal.Code == intent.CodeRevoked {
		if link = d.Approver.LinkURL(d.account(u)); link != "" {
			return refusal.Message + " Sign in once to link your account, then press the button again.", link
		}
	}
	return refusal.Message, ""
}
