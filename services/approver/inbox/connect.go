package inbox

import (
	"crypto/subtle"
	"strings"

	"github.com/nodgate/nodgate/services/approver/oauth"
	"github.com/nodgate/nodgate/services/approver/signin"
)

// ConsentPath is where a person lets an MCP client call as them.
const ConsentPath = "/inbox/consent"

// brokered is for the routes that only a gateway with a broker has.
func (b *inbox) brokered(handle handler) handler {
	if b.Broker == nil {
		return func(*visit) error { return errNoPage }
	}
	return handle
}

// leadsAway is for the steps on the way back to a client. Browsers hold every redirect
// that follows a form to form-action, and a client that is a web page needs its pop-up to keep its opener.
func (v *visit) leadsAway() {
	v.w.Header().Set("Content-Security-Policy", strings.Replace(contentPolicy, "form-action 'self'; ", "", 1))
	v.w.Header().Del("Cross-Origin-Opener-Policy")
}

// consentPage is shown every time. The provider cannot tell clients apart, and may let a signed-in person straight through.
func (b *inbox) consentPage(v *visit) error {
	request, err := b.Broker.Asked(v.field("request"))
	if err != nil {
		return err
	}
	v.leadsAway()
	return show(v, "consent", frame{Title: "Connect a client", Bare: true}, struct {
		oauth.App
		Providers []*signin.Provider
		Token     string
	}{request.App, b.Broker.Providers(), b.Desk.BrowserToken(v.w, v.Request)})
}

func (b *inbox) consent(v *visit) error {
	if subtle.ConstantTimeCompare([]byte(v.PostForm.Get("token")), []byte(b.Desk.BrowserToken(v.w, v.Request))) != 1 {
		return errForeignForm
	}
	request, err := b.Broker.Asked(v.field("request"))
	if err != nil {
		return err
	}
	v.leadsAway()
	if issuer := v.PostForm.Get("issuer"); issuer != "" {
		address, err := b.Broker.Allow(v.w, v.Request, request, issuer)
		return v.done(err, address)
	}
	return v.redirect(b.Broker.Deny(request))
}

func (b *inbox) disconnect(v *visit) error {
	return v.done(b.Approver.Audited(v.Person, b.Broker.Disconnect(v.Context(), v.Person, v.PathValue("id"))), accountPath+"?done=disconnected")
}
