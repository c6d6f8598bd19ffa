package inbox

import (
	"cmp"
	"net/url"
	"slices"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

func (b *inbox) backendRoutes() map[string]handler {
	const one = api.AccountsPath + "/{backend}"
	return map[string]handler{
		"GET " + api.AccountsPath:         b.signedIn(b.backendsPage),
		"GET " + one:                      b.signedIn(b.backendPage),
		"POST " + one:                     b.signedIn(retry(b.beginConnection, b.backendPage)),
		"GET " + one + "/callback":        b.signedIn(retry(b.finishConnection, b.backendsPage)),
		"GET " + one + "/remove":          b.signedIn(b.confirmAccountRemoval),
		"POST " + one + "/remove":         b.signedIn(retry(b.removeAccount, b.backendsPage)),
		"GET " + one + "/enter/{ticket}":  b.enterPage,
		"POST " + one + "/enter/{ticket}": b.enterToConnect,
	}
}

// aboutAccount is a request about the person's account at the backend that the path names.
func (v *visit) aboutAccount() relay.AccountRequest {
	return relay.AccountRequest{Person: v.Person, Channel: channel, Backend: v.PathValue("backend")}
}

func (b *inbox) backendsPage(v *visit) error {
	reply, err := b.Approver.Backends(v.Context(), relay.AccountRequest{Person: v.Person})
	if err != nil {
		return err
	}
	return show(v, "backends", frame{Title: "Your accounts at backends", Tab: accountPath}, struct {
		Accounts []api.Account
		// Connected names the one that was just connected.
		Connected string
	}{reply.Accounts, v.field("connected")})
}

// checkAddressee keeps a person from taking a link that somebody else's agent was given for their own.
func (b *inbox) checkAddressee(v *visit) error {
	if whose := v.field("for"); whose != "" && whose != relay.Addressee(v.Person) {
		return b.Approver.Audited(v.Person, intent.Refuse(intent.CodeNoAccount, "This link was made for somebody else than %s, so nothing was connected. If it is yours, sign in as the person that your agent works for.", v.Person.Label()))
	}
	return nil
}

func (b *inbox) backendPage(v *visit) error {
	if err := b.checkAddressee(v); err != nil {
		return err
	}
	v.leadsAway()
	return b.showAccount(v, "backend", "Connect an account")
}

func (b *inbox) confirmAccountRemoval(v *visit) error {
	return b.showAccount(v, "backend_remove", "Remove an account")
}

func (b *inbox) showAccount(v *visit, page, title string) error {
	reply, err := b.Approver.Backends(v.Context(), v.aboutAccount())
	i := slices.IndexFunc(reply.Accounts, func(a api.Account) bool { return a.Backend == v.PathValue("backend") })
	if err != nil || i < 0 {
		return cmp.Or[error](err, errNoPage)
	}
	return show(v, page, frame{Title: title, Tab: accountPath, Bare: true}, reply.Accounts[i])
}

func (b *inbox) beginConnection(v *visit) error {
	if err := b.checkAddressee(v); err != nil {
		return err
	}
	asked := v.aboutAccount()
	asked.Begin = true
	reply, err := b.Approver.Backends(v.Context(), asked)
	v.leadsAway()
	return v.done(err, reply.Page)
}

// finishConnection is a GET, as OAuth has it. The state that the person's own form began stands in for that form's token.
func (b *inbox) finishConnection(v *visit) error {
	asked := v.aboutAccount()
	asked.Finish = &relay.Callback{State: v.field("state"), Code: v.field("code"), Issuer: v.field("iss"), Error: v.field("error")}
	_, err := b.Approver.Backends(v.Context(), asked)
	return v.done(err, api.AccountsPath+"?connected="+url.QueryEscape(asked.Backend))
}

func (b *inbox) removeAccount(v *visit) error {
	asked := v.aboutAccount()
	asked.Remove = true
	_, err := b.Approver.Backends(v.Context(), asked)
	return v.done(err, api.AccountsPath)
}

func (b *inbox) enterToConnect(v *visit) error {
	return v.done(b.Desk.Enter(v.w, v.Request, v.PathValue("ticket")), api.AccountsPath+"/"+url.PathEscape(v.PathValue("backend")))
}
