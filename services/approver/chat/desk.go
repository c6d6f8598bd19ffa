package chat

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/inert"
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
	// Home is where cards go that have no channel of their own.
	Home string
}

// named picks this desk's among the channels that a tool or an escalation names.
func (d *Desk) named(slack, mattermost string) string {
	return map[string]string{"slack": slack, "mattermost": mattermost}[d.Channel]
}

// A User is somebody whom the channel has authenticated.
type User struct{ ID, Name string }

// Page returns the address of an intent in the inbox, or "" if that is off.
func (d *Desk) Page(id intent.ID) string { return d.inbox("/intents/" + string(id)) }

func (d *Desk) inbox(path string) string {
	if !d.Inbox {
		return ""
	}
	return d.PublicURL + "/inbox" + path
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

// A Verdict is a person's answer to a card.
type Verdict struct {
	Ticket
	Verdict intent.Verdict `json:"verdict"`
	Reason  string         `json:"reason,omitempty"`
	// Arguments are the whole new ones, for the verdict amend.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// LeaveOut names steps that an approval takes out of a plan.
	LeaveOut []intent.ID `json:"leave_out,omitempty"`
}

// A Result is how things stand after a verdict. It has no text, since that can be sensitive.
type Result struct {
	api.Handle
	Successor intent.ID `json:"successor,omitempty"`
}

// Decide records a user's verdict, or audits why not.
func (d *Desk) Decide(ctx context.Context, u User, v Verdict) (Result, error) {
	by, err := d.Identify(u)
	if err != nil {
		return Result{}, err
	}
	return d.decide(ctx, by, v)
}

func (d *Desk) decide(ctx context.Context, by intent.Principal, v Verdict) (Result, error) {
	card, err := d.cardOf(ctx, by, v.Ticket)
	if err == nil {
		err = d.check(by, card, v)
	}
	if err != nil {
		return Result{}, err
	}
	vote := approver.Vote{By: by, Channel: d.Channel, Intent: card.ID, Digest: v.Digest, Verdict: v.Verdict, Reason: v.Reason, Arguments: v.Arguments}
	if card.Plan != nil {
		plan, err := d.Approver.DecidePlan(ctx, vote, v.LeaveOut)
		if err != nil {
			return Result{}, discreet(card, err)
		}
		return Result{Handle: api.NewPlan(plan, nil, by, d.PublicURL).Matter().Handle}, nil
	}
	in, err := d.Approver.Decide(ctx, vote)
	if err != nil {
		return Result{}, discreet(card, err)
	}
	return Result{Handle: api.NewHandle(in, d.PublicURL), Successor: d.Card(in).Successor.ID}, nil
}

// cardOf returns what a ticket is for, whoever may see it. A plan has the ID of its first step, and another digest.
func (d *Desk) cardOf(ctx context.Context, by intent.Principal, ticket Ticket) (Card, error) {
	id, ok := intent.ParseID(string(ticket.ID))
	if !ok {
		return Card{}, d.refuse(by, "", intent.ErrNotFound)
	}
	in, err := d.Intents.Get(ctx, intent.Ref{Tenant: d.Tenant, ID: id})
	switch {
	case errors.Is(err, intent.ErrNotFound):
		return Card{}, d.refuse(by, "", intent.ErrNotFound)
	case err != nil:
		return Card{}, err
	case in.Place == nil || in.Place.Plan != id || ticket.Digest == in.Digest:
		return d.Card(in), nil
	}
	plan, err := d.Intents.Plan(ctx, in.Ref())
	if err != nil {
		return Card{}, err
	}
	return d.PlanCard(plan), nil
}

// check refuses what the card does not allow. Leaving a button out is not enough: an older card, or a bot, may still offer it.
func (d *Desk) check(by intent.Principal, card Card, v Verdict) error {
	switch {
	case card.Plan == nil && v.LeaveOut != nil, card.Plan != nil && v.Arguments != nil:
		return d.refuse(by, card.ID, intent.Refuse(intent.CodeInvalid, "Only a plan takes leave_out, and only a single call takes arguments."))
	case v.Verdict != intent.Approve && v.Verdict != intent.Amend, card.Status != intent.Pending, card.Approvable():
		return nil
	}
	code := intent.CodeWrongClient
	if slices.ContainsFunc(card.kept(), func(call Call) bool { return call.Approval.StepUp }) {
		code = intent.CodeStepUpRequired
	}
	return d.refuse(by, card.ID, intent.Refuse(code, "%s %s", card.Caution, card.Elsewhere()))
}

// discreet keeps a refusal from naming roles that were computed from what the card withholds.
func discreet(card Card, err error) error {
	if refusal := intent.AsRefusal(err); refusal != nil && refusal.Code == intent.CodeMissingRole &&
		slices.ContainsFunc(card.Calls, func(call Call) bool { return call.withheld != "" && call.in.Terms.Computed }) {
		return errNoRole
	}
	return err
}

var errNoRole = intent.Refuse(intent.CodeMissingRole, "You lack the roles that deciding on this takes.")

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
	return Clip(inert.Text(refusal.Message), maxShown), "" // It can quote a call.
}
