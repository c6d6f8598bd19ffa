package oauth

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/services/approver/seal"
	"github.com/nodgate/nodgate/services/approver/signin"
)

// A server answers the requests that the library has parsed.
type server struct {
	op.UnimplementedServer
	*Broker
}

var s256Challenge = regexp.MustCompile(`^[\w-]{43}$`)

// VerifyAuthRequest finds every fault itself. The library would redirect with some, before
// any consent, and since anybody can register a client that would be a redirect to anywhere.
func (s *server) VerifyAuthRequest(ctx context.Context, r *op.Request[oidc.AuthRequest]) (*op.ClientRequest[oidc.AuthRequest], error) {
	ask := r.Data
	c, err := s.describe(ctx, ask.ClientID)
	switch {
	case err != nil:
	case !c.redirectsTo(ask.RedirectURI):
		err = oidc.ErrInvalidRequest().WithDescription("The redirect_uri is not one of the client's.")
	case ask.ResponseType != oidc.ResponseTypeCode || ask.RequestParam != "" || ask.ResponseMode != "" && ask.ResponseMode != oidc.ResponseModeQuery:
		err = oidc.ErrInvalidRequest().WithDescription("Only response_type=code is supported, with parameters in the query.")
	case ask.CodeChallengeMethod != oidc.CodeChallengeMethodS256 || !s256Challenge.MatchString(ask.CodeChallenge):
		err = oidc.ErrInvalidRequest().WithDescription("PKCE is required, with code_challenge_method=S256.")
	default:
		err = s.checkResource(ask.Resource)
	}
	// Roles say what a token may do, and consent is always asked for. The library wants some scope.
	ask.Scopes, ask.Prompt, ask.Resource = []string{oidc.ScopeOfflineAccess}, nil, nil
	return &op.ClientRequest[oidc.AuthRequest]{Request: r, Client: c}, s.explain(ctx, err)
}

func (s *server) describe(ctx context.Context, id string) (client, error) {
	if !isDocument(id) || s.documents == nil {
		return s.registered(ctx, id)
	}
	c, err := s.documents.client(ctx, id)
	if err != nil {
		return c, oidc.ErrInvalidClient().WithDescription("The client's metadata document cannot be used: %s.", err)
	}
	return c, nil
}

// checkResource keeps a server that poses as this one to a client from getting a token for it.
func (s *server) checkResource(resources []string) error {
	own := s.opts.PublicURL
	if slices.ContainsFunc(resources, func(asked string) bool {
		return web.Origin(asked) != web.Origin(own) || web.Path(asked) != web.Path(own) && web.Path(asked) != web.Path(s.opts.Resource())
	}) {
		return oidc.ErrInvalidTarget().WithDescription("The only resource here is %s.", s.opts.Resource())
	}
	return nil
}

func (s *server) Authorize(_ context.Context, r *op.ClientRequest[oidc.AuthRequest]) (*op.Redirect, error) {
	c := r.Client.(client)
	request := Request{App: App{Client: c.shortID(), Name: c.Name, RedirectURI: r.Data.RedirectURI}, State: r.Data.State, Challenge: r.Data.CodeChallenge}
	if encoded, err := json.Marshal(request); err != nil || len(encoded) > maxRequestBytes {
		return nil, op.NewStatusError(oidc.ErrInvalidRequest().WithDescription("The state and redirect_uri are too long, or not text."), http.StatusBadRequest)
	}
	return op.NewRedirect(s.opts.ConsentPage + "?request=" + s.requests.Seal(request, time.Now().Add(requestLife))), nil
}

// VerifyClient fetches no document, since a code or a refresh token says which client it is for.
func (s *server) VerifyClient(ctx context.Context, r *op.Request[op.ClientCredentials]) (op.Client, error) {
	if isDocument(r.Data.ClientID) {
		return client{id: r.Data.ClientID}, nil
	}
	c, err := s.registered(ctx, r.Data.ClientID)
	return c, s.explain(ctx, err)
}

func (s *server) CodeExchange(ctx context.Context, r *op.ClientRequest[oidc.AccessTokenRequest]) (*op.Response, error) {
	if err := s.checkResource(r.Data.Resource); err != nil {
		return nil, err
	}
	given, err := s.codes.Open(r.Data.Code)
	if err == nil {
		err = op.AuthorizeCodeChallenge(r.Data.CodeVerifier, &oidc.CodeChallenge{Challenge: given.Challenge, Method: oidc.CodeChallengeMethodS256})
	}
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	g, err := s.redeem(ctx, given, r.Client.(client), r.Data.RedirectURI)
	return s.respond(ctx, g, err)
}

func (s *server) RefreshToken(ctx context.Context, r *op.ClientRequest[oidc.RefreshTokenRequest]) (*op.Response, error) {
	if err := s.checkResource(r.Data.Resource); err != nil {
		return nil, err
	}
	g, err := s.refresh(ctx, r.Data.RefreshToken, r.Client.(client))
	return s.respond(ctx, g, err)
}

// Revocation serves RFC 7009. Either token ends the grant, and one that is unknown is no error.
func (s *server) Revocation(ctx context.Context, r *op.ClientRequest[oidc.RevocationRequest]) (*op.Response, error) {
	given, err := s.refreshes.Open(r.Data.Token)
	if err != nil {
		given.Grant = s.grantOf(ctx, r.Data.Token)
	}
	g, err := s.held(ctx, given.Grant, r.Client.(client))
	if err == nil {
		err = s.end(ctx, g)
	}
	if err != nil && !errors.Is(err, signin.ErrSignedOut) {
		return nil, s.explain(ctx, err)
	}
	return op.NewResponse(struct{}{}), nil
}

func (s *server) respond(ctx context.Context, g grant, err error) (*op.Response, error) {
	if err != nil {
		return nil, s.explain(ctx, err)
	}
	tokens, err := s.issue(g)
	return op.NewResponse(tokens), s.explain(ctx, err)
}

// explain returns what a client is told of an error. It forgets its tokens on invalid_grant, so a fault that can pass is never that.
func (s *server) explain(ctx context.Context, err error) error {
	if _, worded := errors.AsType[*oidc.Error](err); err == nil || worded {
		return err
	}
	if errors.Is(err, signin.ErrSignedOut) || errors.Is(err, seal.ErrVoid) {
		return oidc.ErrInvalidGrant().WithDescription("This has expired, was used already or has been revoked. Sign in again.")
	}
	if ctx.Err() == nil {
		s.opts.Log.Error("serving a client's sign-in", "error", err)
	}
	return op.NewStatusError(&oidc.Error{ErrorType: "temporarily_unavailable", Description: "The store or the identity provider is unavailable. Try again."}, http.StatusServiceUnavailable)
}
