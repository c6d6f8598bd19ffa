package relay

import (
	"crypto/ed25519"
	"time"

	"filippo.io/age/agessh"
	"golang.org/x/crypto/ssh"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

// Arrive has an executor see to what a caller needs at a backend: their own account, or their project.
const Arrive Route[Arrival, Arrived] = "nodgate.relay.arrive"

// AccountTimeout bounds an executor's work on an Arrival or an AccountRequest.
const AccountTimeout = 20 * time.Second

// A Purpose is what a caller arrives for.
type Purpose string

// The purposes. ToPeek asks nobody but the store.
const (
	ToCall Purpose = "call"
	ToAsk  Purpose = "ask"
	ToList Purpose = "list"
	ToPeek Purpose = "peek"
)

// An Arrival is a caller's request, while its token is at hand.
type Arrival struct {
	Caller  intent.Principal `json:"caller"`
	Backend string           `json:"backend"`
	Purpose Purpose          `json:"purpose"`
	// Token is set only where it is to be exchanged. Brokered says that it is nodgate's own, for a sign-in at Issuer.
	Token    string `json:"token,omitempty"`
	Issuer   string `json:"issuer,omitempty"`
	Brokered bool   `json:"brokered,omitzero"`
}

// Arrived is the account that the caller's calls would run under, or why none could run. It holds no token.
type Arrived struct {
	Account *intent.Account `json:"account,omitzero"`
	// Definitions are the sorted hashes of what an upstream lists for that account.
	Definitions []string        `json:"definitions,omitempty"`
	Refusal     *intent.Refusal `json:"refusal,omitzero"`
}

// Accounts lists, connects and removes a person's accounts.
const Accounts Route[AccountRequest, AccountReply] = "nodgate.relay.accounts"

// An AccountRequest does at most one thing to the account at Backend, and is otherwise for the list.
type AccountRequest struct {
	Person  intent.Principal `json:"person"`
	Channel string           `json:"channel"`
	Backend string           `json:"backend,omitempty"`
	Begin   bool             `json:"begin,omitzero"`
	Finish  *Callback        `json:"finish,omitzero"`
	Remove  bool             `json:"remove,omitzero"`
}

// A Callback is what an authorization server sent a browser back with. Only an executor has what redeems its code.
type Callback struct{ State, Code, Issuer, Error string }

// An AccountReply has the page that a connection begins on, or else the person's accounts as they are now.
type AccountReply struct {
	Page     string          `json:"page,omitempty"`
	Accounts []api.Account   `json:"accounts,omitempty"`
	Refusal  *intent.Refusal `json:"refusal,omitzero"`
}

// Lend asks the approver service for the provider's token behind one of the broker's, which is the request.
const Lend Route[string, Loan] = "nodgate.relay.lend"

// A Loan is a token that can decide. The mcp service can read this link too, so it is sealed again, for the account key.
type Loan struct {
	Sealed  []byte          `json:"sealed,omitempty"`
	Refusal *intent.Refusal `json:"refusal,omitzero"`
}

// NewLoan seals a token for the holders of a key.
func NewLoan(token string, to ed25519.PublicKey) (Loan, error) {
	public, err := ssh.NewPublicKey(to)
	if err != nil {
		return Loan{}, err
	}
	executors, err := agessh.NewEd25519Recipient(public)
	if err != nil {
		return Loan{}, err
	}
	return Loan{Sealed: encrypt([]byte(token), executors)}, nil
}

// Open returns the token.
func (l Loan) Open(key ed25519.PrivateKey) (string, error) {
	identity, err := agessh.NewEd25519Identity(key)
	if err != nil {
		return "", err
	}
	token, err := decrypt(l.Sealed, identity)
	return string(token), err
}

// ConnectPage is where a person connects their account. It names them, so that nobody else takes it for their own, and holds no secret.
func ConnectPage(address, backend string, p intent.Principal) string {
	return address + api.AccountsPath + "/" + backend + "?for=" + Addressee(p)
}

// Addressee stands for a person in a ConnectPage.
func Addressee(p intent.Principal) string { return intent.Hash("addressee", p.Tenant, p.Subject)[:16] }
