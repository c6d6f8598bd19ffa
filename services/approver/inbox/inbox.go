// Package inbox is the channel that people decide through in a browser. Its
// pages are rendered here, and work without scripts except for passkeys and live updates.
package inbox

import (
	"cmp"
	"crypto/subtle"
	"errors"
	"html/template"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/nodgate/nodgate/internal/api/problem"
	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store/directives"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/approver/oauth"
	"github.com/nodgate/nodgate/services/approver/signin"
	"github.com/nodgate/nodgate/services/approver/stepup"
)

const (
	channel      = "inbox"
	home         = "/inbox"
	maxFormBytes = 128 << 10

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

// Options are what the inbox needs.
type Options struct {
	// Address is where browsers reach the gateway.
	Address string
	// Broker is nil unless MCP clients sign in through the gateway.
	Broker     *oauth.Broker
	Approver   *approver.Approver
	Desk       *signin.Desk
	StepUp     *stepup.Checker
	Directives *directives.Book
	Audit      *auditlog.Log
	Policy     *policy.Source
	Log        *slog.Logger
}

type inbox struct {
	Options
	site
}

// A site is the pages as they are served below the public URL's path.
type site struct {
	base  string
	pages func() *template.Template
}

// A visit is one request, and the session behind it if the route needs one.
type visit struct {
	site
	w http.ResponseWriter
	*http.Request
	signin.Session
	// alert is why the form that led to this page was refused.
	alert *intent.Refusal
}

type handler func(*visit) error

// New returns the handler of /inbox and everything below it.
func New(opts Options) http.Handler {
	base := web.Path(opts.Address)
	b, mux := &inbox{opts, site{base, parsePages(base)}}, http.NewServeMux()
	routes := map[string]handler{
		"GET /inbox/signin":          b.signInPage,
		"GET /inbox/signin/start":    b.startSignIn,
		"GET /inbox/callback":        b.finishSignIn,
		"GET /inbox/enter/{ticket}":  b.enterPage,
		"POST /inbox/enter/{ticket}": b.enter,
		"POST /inbox/signout":        b.signedIn(b.signOut),

		"GET /inbox":         b.signedIn(b.waitingPage),
		"GET /inbox/history": b.signedIn(b.historyPage),
		"GET /inbox/review":  b.signedIn(b.reviewPage),
		"GET /inbox/decided": b.signedIn(b.decidedPage),
		"POST /inbox/review": b.signedIn(retry(b.decideSeveral, b.reviewPage)),

		"GET /inbox/intents/{id}":              b.signedIn(b.intentPage),
		"GET /inbox/intents/{id}/signin":       b.signedIn(b.signInToApprove),
		"POST /inbox/intents/{id}/challenge":   b.signedIn(b.script(b.challenge)),
		"POST /inbox/intents/{id}/decisions":   b.signedIn(retry(b.decide, b.intentPage)),
		"POST /inbox/intents/{id}/resolutions": b.signedIn(retry(b.resolve, b.intentPage)),
		"GET /inbox/intents/{id}/result":       b.signedIn(b.result),
		"GET /inbox/intents/{id}/amend":        b.signedIn(b.amendPage),
		"POST /inbox/intents/{id}/amend":       b.signedIn(b.amendPage),
		"POST /inbox/intents/{id}/amendments":  b.signedIn(retry(b.amend, b.amendPage)),

		"GET /inbox/plans/{id}":            b.signedIn(b.planPage),
		"POST /inbox/plans/{id}":           b.signedIn(b.planPage),
		"GET /inbox/plans/{id}/signin":     b.signedIn(b.signInToApprovePlan),
		"POST /inbox/plans/{id}/challenge": b.signedIn(b.script(b.planChallenge)),
		"POST /inbox/plans/{id}/decisions": b.signedIn(retry(b.decidePlan, b.planPage)),

		"GET /inbox/account":               b.signedIn(b.accountPage),
		"GET /inbox/passkeys/signin":       b.signedIn(b.signInToEnrol),
		"POST /inbox/passkeys/challenge":   b.signedIn(b.script(b.beginEnrolment)),
		"POST /inbox/passkeys":             b.signedIn(retry(b.enrol, b.accountPage)),
		"GET /inbox/passkeys/{id}/remove":  b.signedIn(b.confirmRemoval),
		"POST /inbox/passkeys/{id}/remove": b.signedIn(retry(b.removePasskey, b.accountPage)),
		"GET /inbox/link/{offer}":          b.signedIn(b.linkPage),
		"POST /inbox/link/{offer}":         b.signedIn(b.link),
		"POST /inbox/links/{id}/remove":    b.signedIn(retry(b.unlink, b.accountPage)),

		"GET " + ConsentPath:              b.brokered(b.consentPage),
		"POST " + ConsentPath:             b.brokered(b.consent),
		"POST /inbox/clients/{id}/remove": b.brokered(b.signedIn(retry(b.disconnect, b.accountPage))),

		"GET /inbox/admin":              b.signedIn(b.adminPage),
		"POST /inbox/halts/confirm":     b.signedIn(retry(b.confirmHalt, b.adminPage)),
		"POST /inbox/halts":             b.signedIn(retry(b.halt, b.adminPage)),
		"POST /inbox/halts/{id}/resume": b.signedIn(retry(b.resume, b.adminPage)),
		"POST /inbox/codes":             b.signedIn(retry(b.vouch, b.adminPage)),

		"GET /inbox/{$}":           func(v *visit) error { return v.redirect(home) },
		"GET /inbox/assets/{name}": serveAsset,
		"/":                        func(*visit) error { return errNoPage },
	}
	maps.Copy(routes, b.auditRoutes())
	maps.Copy(routes, b.backendRoutes())
	for pattern, handle := range routes {
		mux.Handle(pattern, b.serve(handle))
	}
	origins := http.NewCrossOriginProtection()
	origins.SetDenyHandler(b.serve(func(*visit) error { return errForeignForm }))
	return origins.Handler(mux)
}

var (
	errNoPage      = intent.Refuse(intent.CodeNotFound, "There is no page at this address.")
	errForeignForm = intent.Refuse("wrong_origin", "This form did not come from your current session, so nothing was done. Reload the page and try again.")
)

func (b *inbox) serve(handle handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("X-Frame-Options", "DENY")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)

		v := &visit{site: b.site, w: w, Request: r}
		var err error
		if r.ParseForm() != nil {
			err = intent.Refuse(intent.CodeInvalid, "The request is malformed, or larger than %d KiB.", maxFormBytes>>10)
		} else {
			err = handle(v)
		}
		if err != nil {
			b.errorPage(v, b.refusal(v, err))
		}
	})
}

// refusal is what a person is told of an error. Any other cause is logged.
func (b *inbox) refusal(v *visit, err error) *intent.Refusal {
	if refusal := intent.AsRefusal(err); refusal != nil {
		return refusal
	}
	if v.Context().Err() == nil {
		b.Log.Error("serving a page", "route", v.Pattern, "error", err)
	}
	if _, ok := errors.AsType[signin.ProviderError](err); ok {
		return intent.Refuse(intent.CodeUnavailable, "Your identity provider could not be reached, or did not accept this gateway. Try again; the gateway's log has the cause.")
	}
	return intent.Refuse(intent.CodeUnavailable, "The store is unavailable, so a change may or may not have been made. Look again before you retry.")
}

// signedIn requires a session, and of a POST that it is that session's own form.
func (b *inbox) signedIn(handle handler) handler {
	return func(v *visit) (err error) {
		v.Session, err = b.Desk.Current(v.Request)
		switch posted := v.Method == http.MethodPost; {
		case errors.Is(err, signin.ErrSignedOut) && !posted:
			return v.redirect("/inbox/signin?next=" + url.QueryEscape(v.URL.RequestURI()))
		case err != nil:
			return err
		case posted && subtle.ConstantTimeCompare([]byte(v.PostForm.Get("token")), []byte(v.FormToken())) != 1:
			return errForeignForm
		}
		return handle(v)
	}
}

// retry shows a refused form again, with what the person had typed.
func retry(act, page handler) handler {
	return func(v *visit) error {
		err := act(v)
		if v.alert = intent.AsRefusal(err); v.alert != nil {
			return page(v)
		}
		return err
	}
}

// script answers the page's script, in JSON.
func (b *inbox) script(begin func(*visit) (stepup.Challenge, error)) handler {
	return func(v *visit) error {
		if challenge, err := begin(v); err != nil {
			refusal := b.refusal(v, err)
			problem.Write(v.w, web.Status(refusal.Code), string(refusal.Code), refusal.Message)
		} else {
			web.WriteJSON(v.w, challenge)
		}
		return nil
	}
}

// field returns what the form or the address says, without the spaces around it.
func (v *visit) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(v.Form.Get(name), "\r\n", "\n"))
}

// redirect takes a whole URL, or a path of the gateway.
func (v *visit) redirect(to string) error {
	if strings.HasPrefix(to, "/") {
		to = v.base + to
	}
	http.Redirect(v.w, v.Request, to, http.StatusSeeOther)
	return nil
}

// done ends a form's work, unless that failed, with the page that shows it.
func (v *visit) done(err error, page string) error {
	if err != nil {
		return err
	}
	return v.redirect(page)
}

// withQuery adds a query to a path, and more pairs of names and values, of which an empty one removes its name.
func withQuery(path string, query url.Values, pairs ...string) string {
	all := url.Values{}
	maps.Copy(all, query)
	for pair := range slices.Chunk(pairs, 2) {
		if all.Set(pair[0], pair[1]); pair[1] == "" {
			all.Del(pair[0])
		}
	}
	return cmp.Or(strings.TrimSuffix(path+"?"+all.Encode(), "?"), "?")
}

// version stands for all that a live page depends on.
func version(state ...string) string { return intent.Hash(state...)[:16] }

// unchanged answers a page's poll, if what it shows is still this version.
func (v *visit) unchanged(version string) bool {
	if v.Header.Get("Nodgate-Seen") != version {
		return false
	}
	v.w.WriteHeader(http.StatusNoContent)
	return true
}

func (b *inbox) errorPage(v *visit, refusal *intent.Refusal) {
	v.alert = refusal
	title := map[intent.Code]string{
		intent.CodeNotFound:        "Nothing here",
		intent.CodeUnavailable:     "Not available just now",
		intent.CodeMissingRole:     "You do not have access",
		intent.CodeUnauthenticated: "You are not signed in",
	}[refusal.Code]
	content := struct {
		*intent.Refusal
		// Back is the page whose form was refused. SignIn is set if that has to come first.
		Back   string
		SignIn bool
	}{Refusal: refusal, SignIn: refusal.Code == intent.CodeUnauthenticated}
	if v.Method == http.MethodPost && !strings.HasPrefix(v.URL.Path, "/inbox/enter/") {
		content.Back = v.cameFrom()
	}
	if err := show(v, "error", frame{Title: cmp.Or(title, "That did not work"), Source: content.Back, Bare: true}, content); err != nil {
		b.Log.Error("rendering the error page", "error", err)
	}
}
