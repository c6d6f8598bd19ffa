// Package stepup has a person prove that they are present, for one purpose and
// once: to approve one exact call, or to enrol a passkey. A session never proves it.
package stepup

import (
	"context"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/go-webauthn/webauthn/protocol"
	"github.com/go-webauthn/webauthn/webauthn"

	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/seal"
	"github.com/nodgate/nodgate/services/approver/signin"
)

const (
	// proofLife is how long a challenge or a fresh sign-in waits to be used.
	proofLife = 3 * time.Minute
	// CodeLife is how long an administrator's enrolment code is good for.
	CodeLife = time.Hour
)

// Enrolling is the purpose of enrolling a passkey.
const Enrolling = "enrol"

// Approving is the purpose of approving one exact call, or one exact list of a plan's steps.
func Approving(id intent.ID, digest intent.Digest) string {
	return intent.Hash("approve", string(id), string(digest))
}

var errUnproven = intent.Refuse(intent.CodeStepUpRequired, "That confirmation has expired, was used already, or was for something else. Confirm again.")

// Options are what a Checker needs.
type Options struct {
	// Origin is where browsers reach the inbox.
	Origin     string
	Approver   *approver.Approver
	Verifier   *identity.Verifier
	Directives *directives.Book
}

// A Checker issues and checks proofs. What one replica's issues, another's can check.
type Checker struct {
	opts Options
	// party is nil where the inbox has no host name for passkeys to belong to.
	party      *webauthn.WebAuthn
	ceremonies seal.Box[ceremony]
	signIns    seal.Box[binding]
	codes      seal.Box[voucher]
}

// A binding ties a proof to one session and one purpose.
type binding struct{ Session, Purpose string }

// A voucher is an administrator's word that a subject may enrol a passkey.
type voucher struct {
	Tenant, Subject, By string
	At                  time.Time
}

// New returns a Checker for the inbox at opts.Origin.
func New(opts Options) (*Checker, error) {
	tickets := opts.Approver.Tickets()
	c := &Checker{
		opts: opts, ceremonies: seal.New[ceremony](tickets, "ceremony"),
		signIns: seal.New[binding](tickets, "fresh"), codes: seal.New[voucher](tickets, "voucher"),
	}
	origin, err := url.Parse(opts.Origin)
	if err != nil || net.ParseIP(origin.Hostname()) != nil || protocol.ValidateRPID(origin.Hostname()) != nil {
		return c, err
	}
	c.party, err = webauthn.New(&webauthn.Config{
		RPID: origin.Hostname(), RPDisplayName: "nodgate", RPOrigins: []string{opts.Origin},
		AuthenticatorSelection: protocol.AuthenticatorSelection{
			ResidentKey: protocol.ResidentKeyRequirementPreferred, UserVerification: protocol.VerificationRequired,
		},
	})
	return c, err
}

// SignedIn returns the proof that a session began with a fresh sign-in for the
// purpose. It travels in the page, so that a copy of the cookie does not have it.
func (c *Checker) SignedIn(s signin.Session, purpose string) string {
	return c.signIns.Seal(binding{s.ID, purpose}, time.Now().Add(proofLife))
}

// Holds reports whether a proof from SignedIn could still be spent on the purpose.
func (c *Checker) Holds(ctx context.Context, s signin.Session, purpose, proof string) bool {
	bound, err := c.signIns.Peek(ctx, proof)
	return err == nil && bound == binding{s.ID, purpose}
}

// SpendSignIn uses up a proof from SignedIn.
func (c *Checker) SpendSignIn(ctx context.Context, s signin.Session, purpose, proof string) error {
	if !c.Holds(ctx, s, purpose, proof) {
		return errUnproven
	}
	_, err := c.signIns.Spend(ctx, proof)
	return err
}

// Vouch returns a code with which somebody else enrols one passkey.
func (c *Checker) Vouch(by intent.Principal, subject string) (string, error) {
	switch {
	case !by.Has(intent.RoleAdmin):
		return "", intent.Refuse(intent.CodeMissingRole, "This takes the role %s.", intent.RoleAdmin)
	case subject == "":
		return "", intent.Refuse(intent.CodeInvalid, "Name the subject that is to enrol. Their account page shows it.")
	case by.Named(subject):
		return "", intent.Refuse(intent.CodeSelfApproval, "You cannot vouch for yourself, or your session alone could enrol a passkey. Ask another administrator.")
	}
	now := time.Now()
	return c.codes.Seal(voucher{Tenant: by.Tenant, Subject: subject, By: by.Subject, At: now}, now.Add(CodeLife)), nil
}

// A permit is a person's leave to enrol one passkey.
type permit struct {
	vouchedBy string
	spend     func() error
}

// permit reads a fresh sign-in's proof, an administrator's code or the local issuer's.
func (c *Checker) permit(ctx context.Context, s signin.Session, code string) (permit, error) {
	// Chat and mail wrap long words.
	code = strings.Join(strings.Fields(code), "")
	if c.Holds(ctx, s, Enrolling, code) {
		return permit{spend: func() error { return c.SpendSignIn(ctx, s, Enrolling, code) }}, nil
	}
	var p permit
	v, err := c.codes.Peek(ctx, code)
	if local, ok := c.opts.Verifier.VerifyEnrolment(ctx, code); ok {
		v = voucher{Tenant: local.Tenant, Subject: local.Subject, By: local.Issuer.Issuer, At: local.IssuedAt}
		p.spend, err = func() error { return c.codes.Mark(ctx, local.ID, local.Expires) }, c.codes.Unmarked(ctx, local.ID)
	} else {
		p.spend = func() error { _, err := c.codes.Spend(ctx, code); return err }
	}
	if err != nil {
		return p, err
	}
	if v.Tenant != s.Person.Tenant || !s.Person.Named(v.Subject) {
		return p, intent.Refuse(intent.CodeStepUpRequired, "This enrolment code is for somebody else.")
	}
	state, err := c.opts.Directives.Current(ctx, v.Tenant, 0)
	if err == nil && (state.RevokedAt(v.By).After(v.At) || state.RevokedAt(s.Person.Subjects()...).After(v.At)) {
		err = seal.ErrVoid
	}
	p.vouchedBy = v.By
	return p, err
}
