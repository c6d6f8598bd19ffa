package oauth

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/nodgate/nodgate/internal/endpoint"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/services/approver/signin"
)

const (
	requestLife = 10 * time.Minute
	codeLife    = 2 * time.Minute
	// maxRequestBytes lets a Request fit in the cookie of a sign-in.
	maxRequestBytes = 2400
)

// An App is a client as a person is shown it.
type App struct {
	Client string
	// Name is what it calls itself, which nothing vouches for.
	Name        string
	RedirectURI string
}

// Destination is who gets the code: a host, or an application on the person's device.
func (a App) Destination() string {
	u := parseRedirect(a.RedirectURI)
	if u.Scheme == "http" || u.Scheme == "https" {
		return u.Hostname()
	}
	return u.Scheme + ":"
}

// Local reports whether the code goes to the person's own device, where any program can pose as the client.
func (a App) Local() bool {
	u := parseRedirect(a.RedirectURI)
	return u.Scheme != "https" || endpoint.IsLoopback(u.Hostname())
}

// Publisher is the host of the client's metadata document, or empty if it has registered itself.
func (a App) Publisher() string {
	if !isDocument(a.Client) {
		return ""
	}
	return parseRedirect(a.Client).Host
}

// A Request is a client's authorization request, checked.
type Request struct {
	App
	State, Challenge string
}

// Asked returns the request for which a person was sent to the consent page.
func (b *Broker) Asked(ticket string) (Request, error) {
	request, err := b.requests.Open(ticket)
	if err != nil {
		return request, intent.Refuse(intent.CodeInvalid, "This request has expired or is incomplete. Connect again from your client.")
	}
	return request, nil
}

// Allow returns the provider's page. Only the browser that consented can come back from there.
func (b *Broker) Allow(w http.ResponseWriter, r *http.Request, request Request, issuer string) (string, error) {
	if !b.brokers(issuer) {
		return "", intent.Refuse(intent.CodeNotFound, "Clients do not sign in here with that provider.")
	}
	consented, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	return b.opts.Desk.Begin(w, r, issuer, signin.Errand{Consented: consented})
}

func (b *Broker) brokers(issuer string) bool {
	return slices.ContainsFunc(b.Providers(), func(p *signin.Provider) bool { return p.Issuer.Issuer == issuer })
}

// Deny returns where the client is told so.
func (b *Broker) Deny(request Request) string { return b.answer(request, "error", "access_denied") }

// Grant returns where the client gets its code, once the person who consented has signed in.
func (b *Broker) Grant(ctx context.Context, s signin.Session, consented jsontext.Value) (string, error) {
	var request Request
	if err := json.Unmarshal(consented, &request); err != nil {
		return "", err
	}
	// The grant lasts only as long as its code, until that is redeemed.
	s.ID, s.Expires = strings.ToLower(rand.Text()), time.Now().Add(codeLife)
	if err := b.grants.Add(ctx, grant{Session: s, App: request.App}); err != nil {
		return "", err
	}
	return b.answer(request, "code", b.codes.Seal(code{Grant: s.ID, Challenge: request.Challenge}, s.Expires)), nil
}

// answer names the issuer, as RFC 9207 has it.
func (b *Broker) answer(request Request, name, value string) string {
	u, params := parseRedirect(request.RedirectURI), url.Values{name: {value}, "iss": {b.opts.PublicURL}}
	if request.State != "" {
		params.Set("state", request.State)
	}
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+params.Encode(), "&")
	return u.String()
}
