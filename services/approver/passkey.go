package approver

import (
	"context"
	"slices"
	"time"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
)

const maxPasskeys = 10

// The values of Vote.StepUp.
const (
	StepUpPasskey = "passkey"
	StepUpSignIn  = "sign_in"
)

// AddPasskey enrols a passkey. The caller has made sure of more than the person's session.
func (a *Approver) AddPasskey(ctx context.Context, by intent.Principal, key control.Passkey) error {
	key.ID = newDirectiveID()
	return a.personal(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if len(state.PasskeysOf(by)) >= maxPasskeys {
			return nil, intent.Refuse(intent.CodeTooManyOpen, "You have %d passkeys, which is the limit. Remove one first.", maxPasskeys)
		}
		if state.Enrolled(key.Credential) {
			return nil, intent.Refuse(intent.CodeDuplicate, "This passkey is enrolled already.")
		}
		return &control.Event{Passkey: &key}, nil
	})
}

// RemovePasskey ends one of the person's passkeys.
func (a *Approver) RemovePasskey(ctx context.Context, by intent.Principal, id string) error {
	return a.personal(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if !slices.ContainsFunc(state.PasskeysOf(by), func(k control.Passkey) bool { return k.ID == id }) {
			return nil, intent.Refuse(intent.CodeNotFound, "You have no such passkey.")
		}
		return &control.Event{PasskeyRemoval: &control.Removal{ID: id, Subject: by.Subject}}, nil
	})
}
