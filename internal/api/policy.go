package api

import (
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

// Approval says whose approval a call needs.
type Approval struct {
	Roles       []string     `json:"roles"`
	AnyOf       []string     `json:"any_of,omitempty"`
	Exclude     []string     `json:"exclude,omitempty"`
	Escalations []Escalation `json:"escalations,omitempty"`
	// Amendable lists the arguments that an approver may change, or "*".
	Amendable []string `json:"amendable,omitempty"`
	// Observed is set for a tool that is only observed. It is how many people the call would have needed.
	Observed    *int     `json:"observed,omitzero"`
	Quorum      int      `json:"quorum"`
	OneFromEach []string `json:"one_from_each,omitempty"`
	AllowSelf   bool     `json:"allow_self"`
	StepUp      bool     `json:"step_up,omitzero"`
	// Rule and When are the name and condition of the rule that matched, if one did.
	Rule string `json:"rule,omitempty"`
	When string `json:"when,omitempty"`
}

// An Escalation lets more people decide on a call that has waited.
type Escalation struct {
	After   string   `json:"after"`
	AnyOf   []string `json:"any_of"`
	Reached bool     `json:"reached"`
}

// NewApproval shows terms.
func NewApproval(t intent.Terms) Approval {
	a := Approval{
		Roles: t.Roles, AnyOf: t.AnyOf, Exclude: t.Exclude, Amendable: t.Amendable, Observed: t.Observed,
		Quorum: t.Quorum, OneFromEach: t.OneFromEach, AllowSelf: t.AllowSelf, StepUp: t.StepUp, Rule: t.Rule, When: t.When,
	}
	for i, e := range t.Escalations {
		a.Escalations = append(a.Escalations, Escalation{After: e.After.String(), AnyOf: e.AnyOf, Reached: i < t.Escalated})
	}
	return a
}

// Who says who must approve, such as "2 people with the role Payments.Approve".
func (a Approval) Who() string {
	who := fmt.Sprintf("%d people", a.Quorum)
	switch a.Quorum {
	case 0:
		return "nobody"
	case 1:
		who = "1 person"
	}
	terms := intent.Terms{Roles: a.Roles, AnyOf: a.AnyOf}
	for _, e := range a.Escalations {
		if e.Reached {
			terms.Escalations, terms.Escalated = append(terms.Escalations, intent.Escalation{AnyOf: e.AnyOf}), terms.Escalated+1
		}
	}
	if who += " with " + terms.Who(); len(a.Exclude) > 0 {
		who += ", but not " + strings.Join(a.Exclude, " or ")
	}
	if len(a.OneFromEach) == 1 {
		who += ", including a holder of " + a.OneFromEach[0]
	} else if len(a.OneFromEach) > 1 {
		who += ", one from each of " + strings.Join(a.OneFromEach, ", ")
	}
	if a.StepUp {
		who += ", with step-up"
	}
	return who
}

// Enforced returns the approval that a call would need if its tool were not only observed.
func (a Approval) Enforced() Approval {
	if a.Observed != nil {
		a.Quorum, a.Observed = *a.Observed, nil
	}
	return a
}

// StillNeeded says who has yet to approve, or nothing unless the intent is pending.
func (in Intent) StillNeeded() string {
	if in.Needed == nil {
		return ""
	}
	rest := in.Approval
	rest.Quorum, rest.OneFromEach = in.Needed.People, in.Needed.OneFromEach
	return rest.Who()
}

// A Target is a call and the state that it would act on.
type Target struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
	Summary   string         `json:"summary,omitempty"`
	// Why is the agent's own claim.
	Why string `json:"why,omitempty"`
	// Account is set if the call runs under its caller's own credential.
	Account *intent.Account `json:"account,omitzero"`
	// Preview is bound into the digest; Shown is not.
	Preview jsontext.Value `json:"preview,omitzero"`
	Shown   jsontext.Value `json:"shown,omitzero"`
}

func newTarget(r intent.Request) Target {
	return Target{Tool: r.Tool, Arguments: r.Arguments, Summary: r.Summary, Why: r.Why, Account: r.Account, Preview: r.Preview, Shown: r.Shown}
}

// A Verdict is what the policy says about a call, and the value of MetaDryRun in a result.
type Verdict struct {
	Target
	// At most one of these is set. With neither, the tool is ungated.
	Approval *Approval       `json:"approval,omitzero"`
	Refusal  *intent.Refusal `json:"refusal,omitzero"`
	// Permit is set for a tool without a backend, whose caller acts.
	Permit bool `json:"permit,omitzero"`
	// Request is set only by whoever reads the configuration: a gateway does not tell callers about its backends.
	Request *Request `json:"request,omitzero"`
}

// NewVerdict describes a request that has not been made.
func NewVerdict(r intent.Request, gated bool, refusal *intent.Refusal) Verdict {
	verdict := Verdict{Target: newTarget(r), Refusal: refusal}
	if gated && refusal == nil {
		verdict.Approval = new(NewApproval(r.Terms))
	}
	return verdict
}

// Sentence is the verdict in words.
func (v Verdict) Sentence() string {
	switch {
	case v.Refusal != nil:
		return "The call would be refused: " + v.Refusal.Message
	case v.Approval != nil && v.Approval.Observed != nil:
		return "The call would run without a person, since its tool is only observed. Enforced, it would need " + v.Approval.Enforced().Who() + "."
	case v.Approval == nil || v.Approval.Quorum == 0:
		return "The call would run without a person."
	}
	return "The call would need the approval of " + v.Approval.Who() + "."
}

// HaltRequest is the body of POST /v1/halts. With neither Tool nor Subject it halts the tenant.
type HaltRequest struct {
	Tool    string `json:"tool,omitempty"`
	Subject string `json:"subject,omitempty"`
	Reason  string `json:"reason"`
	// Gateway halts every tenant, which takes an operator.
	Gateway bool `json:"gateway,omitzero"`
}

// Whom says what became of the subject, name or email address that a directive gave.
type Whom struct {
	// Name is that of the person whom the directive is for, if they have one.
	Name string `json:"name,omitempty"`
	// NeverSeen is set if nobody matched. The directive then holds for exactly that subject, and Near lists those who come close.
	NeverSeen bool   `json:"never_seen,omitzero"`
	Near      []Seen `json:"near,omitempty"`
}

// Seen is somebody who has used the gateway.
type Seen struct {
	Subject string `json:"subject"`
	Name    string `json:"name,omitempty"`
}

// NewWhom describes a match.
func NewWhom(match people.Match) Whom {
	whom := Whom{Name: match.Name(), NeverSeen: match.Unseen}
	for _, p := range match.Near {
		whom.Near = append(whom.Near, Seen{Subject: p.Subject, Name: p.Name()})
	}
	return whom
}

// Halted answers POST /v1/halts.
type Halted struct {
	control.Halt
	Whom
	Tenant string `json:"tenant"`
	// UnderWay lists the calls that were already running, and may still have an effect.
	UnderWay []UnderWay `json:"under_way"`
}

// UnderWay is a running intent.
type UnderWay struct {
	ID     intent.ID `json:"id"`
	Tool   string    `json:"tool"`
	Caller string    `json:"caller"`
}

// NewUnderWay describes a running intent.
func NewUnderWay(in *intent.Intent) UnderWay {
	return UnderWay{ID: in.ID, Tool: in.Tool, Caller: in.Caller.Subject}
}

// HaltList answers GET /v1/halts and DELETE /v1/halts/{id} with the halts in force.
type HaltList struct {
	Halts []control.Halt `json:"halts"`
	// On repeats the subject that was asked for, if only the halts on that are listed.
	On string `json:"on,omitempty"`
}

// Revoked answers POST /v1/revocations, whose body is a control.Revocation.
type Revoked struct {
	control.Revocation
	Whom
	Tenant   string     `json:"tenant"`
	At       time.Time  `json:"at"`
	UnderWay []UnderWay `json:"under_way"`
}

// GrantRequest is the body of POST /v1/grants.
type GrantRequest struct {
	Tool      string         `json:"tool"`
	Arguments jsontext.Value `json:"arguments"`
	Subject   string         `json:"subject"`
	Reason    string         `json:"reason,omitempty"`
	// DryRun shows what would be granted, and grants nothing.
	DryRun bool `json:"dry_run,omitzero"`
	// Digest, from a dry run, makes sure that what is granted is what was shown.
	Digest string `json:"digest,omitempty"`
}

// Granted answers POST /v1/grants. A dry run has no ID and no expiry.
type Granted struct {
	Verdict
	Whom
	ID        string    `json:"id,omitempty"`
	Subject   string    `json:"subject"`
	Digest    string    `json:"digest"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// A Request is what a call would send to an HTTP backend, with its secrets masked.
type Request struct {
	Method  string            `json:"method"`
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers"`
	Body    string            `json:"body,omitempty"`
}
