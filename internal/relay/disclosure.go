package relay

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"errors"
	"io"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"github.com/nats-io/nats.go"
	"golang.org/x/crypto/ssh"

	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/intent"
)

// Disclose asks the approver service for what a receipt needs and the audit service cannot open.
const Disclose Route[Inquiry, Disclosure] = "nodgate.relay.disclose"

// An Inquiry is made for an auditor. Without their token, the audit service learns nothing.
type Inquiry struct {
	Token  string    `json:"token"`
	Intent intent.ID `json:"intent"`
	Tool   string    `json:"tool"`
	// Opening is sealed, as the audit log keeps it.
	Opening []byte `json:"opening,omitempty"`
	// Evidence asks for the call and its approvers too.
	Evidence bool `json:"evidence,omitzero"`
}

// A Disclosure leaves out what is no longer retained, or was lost with its key.
type Disclosure struct {
	Opening   intent.Opening   `json:"opening"`
	Call      *proof.Call      `json:"call,omitzero"`
	Approvers []proof.Approver `json:"approvers,omitempty"`
	Findings  []proof.Finding  `json:"findings,omitempty"`
	Refusal   *intent.Refusal  `json:"refusal,omitzero"`
}

// ToApprover returns the link on which a service without the keychain asks the holder of the decision key in force.
func ToApprover(nc *nats.Conn, key func() ed25519.PublicKey) Link {
	return Link{Conn: nc, cipher: addressed{to: key}}
}

// AsApprover is the other end of ToApprover.
func AsApprover(nc *nats.Conn, keys func() []ed25519.PrivateKey) Link {
	return Link{Conn: nc, cipher: addressed{held: keys}}
}

// An addressed request begins with a line that names the key for its reply, which nobody else learns.
type addressed struct {
	to   func() ed25519.PublicKey
	held func() []ed25519.PrivateKey
}

func (c addressed) ask(_ context.Context, _ string, request []byte) ([]byte, func([]byte) ([]byte, error), error) {
	own, ownErr := age.GenerateX25519Identity()
	public, err := ssh.NewPublicKey(c.to())
	if err = errors.Join(ownErr, err); err != nil {
		return nil, nil, err
	}
	approver, err := agessh.NewEd25519Recipient(public)
	if err != nil {
		return nil, nil, err
	}
	sealed := encrypt(append([]byte(own.Recipient().String()+"\n"), request...), approver)
	return sealed, func(reply []byte) ([]byte, error) { return decrypt(reply, own) }, nil
}

func (c addressed) answer(_ string, sealed []byte) ([]byte, func([]byte) []byte, error) {
	var identities []age.Identity
	for _, key := range c.held() {
		identity, err := agessh.NewEd25519Identity(key)
		if err != nil {
			return nil, nil, err
		}
		identities = append(identities, identity)
	}
	plain, err := decrypt(sealed, identities...)
	if err != nil {
		return nil, nil, err
	}
	line, request, _ := bytes.Cut(plain, []byte("\n"))
	asker, err := age.ParseX25519Recipient(string(line))
	return request, func(reply []byte) []byte { return encrypt(reply, asker) }, err
}

// encrypt returns what opens to nothing if the key is unsound.
func encrypt(plain []byte, to age.Recipient) []byte {
	var sealed bytes.Buffer
	if w, err := age.Encrypt(&sealed, to); err == nil {
		_, _ = w.Write(plain) // A buffer takes any write.
		_ = w.Close()
	}
	return sealed.Bytes()
}

func decrypt(sealed []byte, with ...age.Identity) ([]byte, error) {
	plain, err := age.Decrypt(bytes.NewReader(sealed), with...)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(plain)
}
