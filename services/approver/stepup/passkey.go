package stepup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/nodgate/nodgate/internal/control"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/seal"
	"github.com/nodgate/nodgate/services/approver/signin"
)

const maxName = 60

// ErrNoHostName says why there can be no passkeys.
var ErrNoHostName = intent.Refuse(intent.CodeStepUpRequired, "Passkeys need a host name, and this gateway goes by an IP address. Set public_url to a name.")

// A ceremony is a random challenge, and what it was issued for.
type ceremony struct {
	For  binding
	Data webauthn.SessionData
}

// A Challenge is what a browser needs for a ceremony. It returns Ticket with its answer.
type Challenge struct {
	Ticket  string         `json:"ticket"`
	Options jsontext.Value `json:"options"`
}

// An Answer is a Challenge's ticket, and the browser's credential in JSON.
type Answer struct{ Ticket, Credential string }

// owner is a person and their passkeys, as the WebAuthn library wants them.
type owner struct {
	intent.Principal
	keys webauthn.Credentials
}

func (o owner) WebAuthnID() []byte                         { return []byte(intent.Hash("passkey", o.Tenant, o.Subject)[:32]) }
func (o owner) WebAuthnName() string                       { return o.Label() }
func (o owner) WebAuthnDisplayName() string                { return o.Label() }
func (o owner) WebAuthnCredentials() []webauthn.Credential { return o.keys }

// Passkeys reports whether the inbox can use any.
func (c *Checker) Passkeys() bool { return c.party != nil }

// owner reads the log, so that a passkey stops working when its removal is acknowledged.
func (c *Checker) owner(ctx context.Context, p intent.Principal) (owner, error) {
	o := owner{Principal: p}
	if !c.Passkeys() {
		return o, ErrNoHostName
	}
	state, err := c.opts.Directives.Current(ctx, p.Tenant, 0)
	for _, key := range state.PasskeysOf(p) {
		o.keys = append(o.keys, webauthn.Credential{ID: key.Credential, PublicKey: key.PublicKey, Flags: webauthn.CredentialFlags{BackupEligible: key.BackupEligible}})
	}
	return o, err
}

func challenge[Options any](c *Checker, bound binding, options Options, data *webauthn.SessionData) (Challenge, error) {
	encoded, err := jsonv1.Marshal(options) // The library's tags are written for this version.
	return Challenge{Ticket: c.ceremonies.Seal(ceremony{For: bound, Data: *data}, time.Now().Add(proofLife)), Options: encoded}, err
}

// resume spends a challenge, so that it takes one answer, right or wrong.
func (c *Checker) resume(ctx context.Context, s signin.Session, purpose, ticket string) (owner, webauthn.SessionData, error) {
	begun, err := c.ceremonies.Spend(ctx, ticket)
	if errors.Is(err, seal.ErrVoid) || err == nil && begun.For != (binding{s.ID, purpose}) {
		err = errUnproven
	}
	if err != nil {
		return owner{}, begun.Data, err
	}
	o, err := c.owner(ctx, s.Person)
	return o, begun.Data, err
}

func rejected(err error) error {
	return intent.Refuse(intent.CodeStepUpRequired, "The passkey was not accepted: %.200s.", strings.TrimSuffix(err.Error(), "."))
}

// Ask challenges the person's passkeys, for one purpose.
func (c *Checker) Ask(ctx context.Context, s signin.Session, purpose string) (Challenge, error) {
	o, err := c.owner(ctx, s.Person)
	if err != nil {
		return Challenge{}, err
	} else if len(o.keys) == 0 {
		return Challenge{}, intent.Refuse(intent.CodeStepUpRequired, "You have no passkey. Add one on your account page.")
	}
	assertion, data, err := c.party.BeginLogin(o)
	if err != nil {
		return Challenge{}, err
	}
	return challenge(c, binding{s.ID, purpose}, assertion.Response, data)
}

// Check returns nil if one of the person's passkeys verified them, and answered the challenge for this purpose.
func (c *Checker) Check(ctx context.Context, s signin.Session, purpose string, answer Answer) error {
	o, data, err := c.resume(ctx, s, purpose, answer.Ticket)
	if err != nil {
		return err
	}
	parsed, err := protocol.ParseCredentialRequestResponseBytes([]byte(answer.Credential))
	if err == nil {
		if former := (owner{Principal: intent.Principal{Tenant: o.Tenant, Subject: o.Alias}}); o.Alias != "" && bytes.Equal(parsed.Response.UserHandle, former.WebAuthnID()) {
			parsed.Response.UserHandle = o.WebAuthnID() // The passkey was enrolled under the person's alias.
		}
		_, err = c.party.ValidateLogin(o, data, parsed)
	}
	if err != nil {
		return rejected(err)
	}
	return nil
}

func checkName(name string) error {
	if utf8.RuneCountInString(name) > maxName {
		return intent.Refuse(intent.CodeInvalid, "A passkey's name has at most %d characters.", maxName)
	}
	return nil
}

// BeginEnrolment checks what Enrol will, so that no device makes a passkey in vain.
func (c *Checker) BeginEnrolment(ctx context.Context, s signin.Session, code, name string) (Challenge, error) {
	if _, err := c.permit(ctx, s, code); err != nil {
		return Challenge{}, err
	}
	o, err := c.owner(ctx, s.Person)
	if err = cmp.Or(err, checkName(name), approver.RoomForPasskey(len(o.keys))); err != nil {
		return Challenge{}, err
	}
	creation, data, err := c.party.BeginRegistration(o, webauthn.WithExclusions(o.keys.CredentialDescriptors()))
	if err != nil {
		return Challenge{}, err
	}
	return challenge(c, binding{s.ID, Enrolling}, creation.Response, data)
}

// Enrol spends a code, or the proof of a fresh sign-in, on a new passkey.
func (c *Checker) Enrol(ctx context.Context, s signin.Session, code, name string, answer Answer) error {
	leave, err := c.permit(ctx, s, code)
	if err = cmp.Or(err, checkName(name)); err != nil {
		return err
	}
	o, data, err := c.resume(ctx, s, Enrolling, answer.Ticket)
	if err != nil {
		return err
	}
	parsed, err := protocol.ParseCredentialCreationResponseBytes([]byte(answer.Credential))
	if err != nil {
		return rejected(err)
	}
	made, err := c.party.CreateCredential(o, data, parsed)
	if err != nil {
		return rejected(err)
	}
	if err := leave.spend(); err != nil {
		return err
	}
	// A crash here costs the person a new code.
	return c.opts.Approver.AddPasskey(ctx, s.Person, control.Passkey{
		Name: cmp.Or(name, "Passkey"), Credential: made.ID, PublicKey: made.PublicKey,
		BackupEligible: made.Flags.BackupEligible, VouchedBy: leave.vouchedBy,
	})
}
