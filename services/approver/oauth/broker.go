// Package oauth is the authorization server of MCP clients. People sign in at their own
// provider, and their client gets tokens of nodgate's, which are only ever an agent's.
package oauth

import (
	"encoding/base64"
	"log/slog"
	"net/http"
	"slices"

	"github.com/MicahParks/jwkset"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/store/channels"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/seal"
	"github.com/nodgate/nodgate/services/approver/signin"
)

const (
	authorizePath = "/oauth/authorize"
	tokenPath     = "/oauth/token" //nolint:gosec // It is no credential.
	revokePath    = "/oauth/revoke"
	registerPath  = "/oauth/register"
	keysPath      = "/oauth/keys"

	maxBodyBytes = 16 << 10
)

// Options are what a Broker needs.
type Options struct {
	identity.Broker
	// ConsentPage is the address of the page that calls [Broker.Asked].
	ConsentPage string
	Approver    *approver.Approver
	Desk        *signin.Desk
	Verifier    *identity.Verifier
	Directives  *directives.Book
	Chain       *keys.Chain
	Notes       *notes.Notebook
	Log         *slog.Logger
}

// A Broker may run beside any number of others. It stores nothing for anybody who has not signed in.
type Broker struct {
	opts Options
	// documents is nil unless clients may be known by a URL.
	documents *documents
	requests  seal.Box[Request]
	codes     seal.Box[code]
	refreshes seal.Box[refreshToken]
	grants    signin.Store[grant, *grant]
	// lists holds the IDs of each person's grants, which are random and give no access.
	lists channels.Bucket[[]string]
}

// New does not use the network.
func New(opts Options) *Broker {
	tickets := opts.Approver.Tickets()
	b := &Broker{
		opts: opts, requests: seal.New[Request](tickets, "authorization"), codes: seal.New[code](tickets, "code"), refreshes: seal.New[refreshToken](tickets, "refresh"),
		grants: signin.NewStore[grant](opts.Desk, channels.Grants, "grant"), lists: channels.NewBucket[[]string](tickets.Channels, "grants"),
	}
	if !slices.ContainsFunc(b.Providers(), func(p *signin.Provider) bool { return !p.SignIn.ClientDocuments }) {
		b.documents = newDocuments()
	}
	return b
}

// Providers returns those with which a client's person can sign in.
func (b *Broker) Providers() []*signin.Provider {
	return slices.DeleteFunc(slices.Clone(b.opts.Desk.Providers()), func(p *signin.Provider) bool { return !p.Brokers() })
}

// Route adds the broker's routes, each behind guard.
func (b *Broker) Route(mux *http.ServeMux, guard func(http.Handler) http.Handler) {
	protocol := op.RegisterServer(&server{Broker: b}, op.Endpoints{
		Authorization: op.NewEndpoint(authorizePath), Token: op.NewEndpoint(tokenPath), Revocation: op.NewEndpoint(revokePath),
	}, op.WithServerCORSOptions(nil))
	for pattern, serve := range map[string]http.HandlerFunc{
		"GET " + authorizePath: protocol.ServeHTTP,
		"POST " + tokenPath:    protocol.ServeHTTP,
		"POST " + revokePath:   protocol.ServeHTTP,
		"POST " + registerPath: b.register,
		"GET " + keysPath:      b.serveKeys,

		"GET /.well-known/oauth-authorization-server": b.serveMetadata,
		// Below a path, this is the only one that clients look for.
		"GET /.well-known/openid-configuration": b.serveMetadata,
	} {
		mux.Handle(pattern, guard(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			w.Header().Set("X-Content-Type-Options", "nosniff")
			r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
			serve(w, r)
		})))
	}
}

func (b *Broker) serveMetadata(w http.ResponseWriter, _ *http.Request) {
	own, public := b.opts.PublicURL, []string{"none"}
	web.WriteJSON(w, struct {
		oauthex.AuthServerMeta
		// Clients that read this as OpenID Connect's document require these, although there are no ID tokens.
		Subjects   []string `json:"subject_types_supported"`
		Algorithms []string `json:"id_token_signing_alg_values_supported"`
	}{oauthex.AuthServerMeta{
		Issuer: own, AuthorizationEndpoint: own + authorizePath, TokenEndpoint: own + tokenPath, RevocationEndpoint: own + revokePath,
		RegistrationEndpoint: own + registerPath, JWKSURI: own + keysPath,
		ResponseTypesSupported: []string{"code"}, ResponseModesSupported: []string{"query"}, GrantTypesSupported: grantTypes, CodeChallengeMethodsSupported: []string{"S256"},
		TokenEndpointAuthMethodsSupported: public, RevocationEndpointAuthMethodsSupported: public,
		ClientIDMetadataDocumentSupported: b.documents != nil, AuthorizationResponseIssParameterSupported: true,
	}, []string{"public"}, []string{"EdDSA"}})
}

func (b *Broker) serveKeys(w http.ResponseWriter, _ *http.Request) {
	var set jwkset.JWKSMarshal
	for _, key := range b.opts.Keys(identity.BrokerTokenLife) {
		set.Keys = append(set.Keys, jwkset.JWKMarshal{KTY: jwkset.KtyOKP, CRV: jwkset.CrvEd25519, USE: jwkset.UseSig, X: base64.RawURLEncoding.EncodeToString(key)})
	}
	web.WriteJSON(w, set)
}
