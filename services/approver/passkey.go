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

// RoomForPasskey refuses another to somebody who has so many.
func RoomForPasskey(held int) error {
	if held >= maxPasskeys {
		return intent.Refuse(intent.CodeTooManyOpen, "You have %d passkeys, which is the limit. Remove one first.", maxPasskeys)
	}
	return nil
}

// AddPasskey enrols a passkey. The caller has made sure of more than the person's session.
func (a *Approver) AddPasskey(ctx context.Context, by intent.Principal, key control.Passkey) error {
	key.ID = newDirectiveID()
	return a.personal(ctx, by, func(state control.State, _ time.Time) (*control.Event, error) {
		if err := RoomForPasskey(len(state.PasskeysOf(by))); err != nil {
			return nil, err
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
