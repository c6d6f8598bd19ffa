package approver

import (
	"context"
	"errors"
	"time"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/people"
)

const (
	grantChannel = "grant"
	maxGrants    = 1000
)

// Grant records one approval of a call that is yet to be made.
func (a *Approver) Grant(ctx context.Context, by intent.Principal, ask api.GrantRequest) (api.Granted, error) {
	by, err := a.WithAlias(ctx, by)
	if err != nil {
		return api.Granted{}, err
	}
	request, whom, err := a.foresee(ctx, by, ask)
	if err != nil {
		return api.Granted{}, a.Audited(by, err)
	}
	granted := api.Granted{Verdict: api.NewVerdict(request, true, nil), Subject: whom.Subject, Whom: api.NewWhom(whom), Digest: "sha256:" + request.Fingerprint("")}
	if ask.DryRun {
		return granted, nil
	}
	grant := control.Grant{ID: newDirectiveID(), Tool: ask.Tool, Subject: whom.Subject, By: by, Reason: ask.Reason}
	grant.Call = request.Fingerprint(grant.ID)
	err = a.give(ctx, by, func(state control.State, now time.Time) (*control.Event, error) {
		if ask.Digest != "" && ask.Digest != granted.Digest {
			return nil, intent.Refuse(intent.CodeWrongDigest, "The call or its preview is no longer what you were shown.")
		}
		if len(state.Grants(now)) >= maxGrants {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "There are %d recent grants, which is the limit. Try again in a few minutes.", maxGrants)
		}
		grant.Deadline = now.Add(control.GrantLifetime)
		return &control.Event{Grant: &grant}, nil
	})
	if err != nil {
		return api.Granted{}, a.Audited(by, err)
	}
	a.attendSoon(by.Tenant, grant.MayFit)
	granted.ID, granted.ExpiresAt = grant.ID, grant.Deadline
	return granted, nil
}

// foresee works out the call as its caller would make it. The caller's real token is checked when it does.
func (a *Approver) foresee(ctx context.Context, by intent.Principal, ask api.GrantRequest) (request intent.Request, whom people.Match, err error) {
	if err := errors.Join(by.InPerson(), checkReason(ask.Reason)); err != nil {
		return request, whom, err
	}
	// Roles are checked before the preview, which would show them the target.
	tool, err := a.approvable(by, ask.Tool)
	if err != nil {
		return request, whom, err
	}
	if whom, err = a.whom(ctx, by.Tenant, ask.Subject); err != nil {
		return request, whom, err
	}
	caller := whom.Principal()
	caller.Tenant, caller.Kind, caller.Roles = by.Tenant, intent.Agent, tool.Spec.Roles
	call, err := tool.Readmit(intent.Call{Caller: caller, Arguments: ask.Arguments})
	if err != nil {
		return request, whom, err
	}
	if request, err = admission.Prepare(ctx, a.opts.Relay, tool, intent.Request{Call: call}); err != nil {
		return request, whom, err
	}
	if request.Terms.StepUp {
		return request, whom, intent.Refuse(intent.CodeStepUpRequired, "This call takes step-up, so it cannot be approved in advance.")
	}
	return request, whom, request.Terms.Admit(by, caller)
}

// useGrant turns a grant into a vote on the intent, if one fits.
func (a *Approver) useGrant(ctx context.Context, in *intent.Intent) error {
	grant, found := a.opts.Directives.Known(in.Caller.Tenant).GrantFor(in, time.Now())
	if !found {
		return nil
	}
	// Of two intents, one wins this append. After a crash, the grant is found again by the intent that it names.
	err := a.give(ctx, grant.By, func(state control.State, now time.Time) (*control.Event, error) {
		current, fits := state.GrantFor(in, now)
		if !fits || current.ID != grant.ID {
			return nil, errGrantTaken
		}
		if current.UsedBy == in.ID {
			return nil, nil
		}
		current.UsedBy = in.ID
		return &control.Event{GrantUse: &current}, nil
	})
	if errors.Is(err, errGrantTaken) {
		return a.useGrant(ctx, in)
	} else if err != nil {
		return err
	}
	_, err = a.opts.Intents.Change(ctx, in.Ref(), a.vote(ctx, Vote{
		By: grant.By, Channel: grantChannel, Digest: in.Digest, Verdict: intent.Approve, Reason: grant.Reason,
	}))
	if intent.AsRefusal(err) != nil {
		return nil //nolint:nilerr // Another replica cast the vote, or the intent has ended.
	}
	return err
}

var errGrantTaken = errors.New("another intent took the grant")
