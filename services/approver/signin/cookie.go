package signin

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/intent"
)

type cookie struct {
	name, path string
	// secure is false only on loopback, which the configuration sees to.
	secure bool
}

// cookie names one with the strictest prefix that its path allows. __Host- keeps a neighbouring host from planting it.
func (d *Desk) cookie(name, path string) cookie {
	switch {
	case !strings.HasPrefix(d.opts.Address, "https:"):
		return cookie{name, path, false}
	case path == "/":
		return cookie{"__Host-" + name, path, true}
	}
	return cookie{"__Secure-" + name, path, true}
}

// sessionCookie is not sent to whatever else the host serves.
func (d *Desk) sessionCookie() cookie {
	return d.cookie("nodgate-session", web.Path(d.opts.Address)+"/")
}

// flowCookie is named by its state, so that two tabs can each be signing in.
// Whoever could plant one could have their own consent count as the person's.
func (d *Desk) flowCookie(state string) cookie { return d.cookie("nodgate-flow-"+state, "/") }

// BrowserToken is [Session.FormToken] for a form that comes before any session.
func (d *Desk) BrowserToken(w http.ResponseWriter, r *http.Request) string {
	c := d.cookie("nodgate-browser", "/")
	secret := cmp.Or(c.read(r), rand.Text())
	c.set(w, secret, time.Hour)
	return intent.Hash("form", secret)
}

func (c cookie) set(w http.ResponseWriter, value string, life time.Duration) {
	// Lax, because people arrive by links in chat, and from their provider.
	http.SetCookie(w, &http.Cookie{
		Name: c.name, Value: value, Path: c.path, MaxAge: int(life.Seconds()), Secure: c.secure, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
}

func (c cookie) clear(w http.ResponseWriter) { c.set(w, "", -time.Second) }

func (c cookie) read(r *http.Request) string {
	if found, err := r.Cookie(c.name); err == nil {
		return found.Value
	}
	return ""
}
