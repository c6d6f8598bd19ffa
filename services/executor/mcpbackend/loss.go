package mcpbackend

import (
	"context"
	"errors"
	"net/http"
	"regexp"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// noSession matches the ways in which servers word what the specification has 404 for.
var noSession = regexp.MustCompile(`(?i)session\b.{0,60}(not found|expired|invalid|unknown|terminated|not exist|no longer)|` +
	`\b(no|invalid|unknown|expired|stale|not find)\b.{0,30}session|not initiali[sz]ed|before initiali[sz]ation`)

// turnedAway reports whether a request was refused, before anything ran, because its session is gone.
func (x *exchange) turnedAway(err error) bool {
	status := x.status.Load()
	missing := status == http.StatusNotFound || status == http.StatusGone
	if rpcError(err) != nil {
		return x.inSession.Load() && missing && x.blamesSession() // Any other may be the tool's own.
	}
	return x.inSession.Load() && (missing || x.refused() && x.blamesSession())
}

func (x *exchange) refused() bool { return x.status.Load()/100 == 4 }

func (x *exchange) blamesSession() bool {
	said := x.complaint.Load()
	return said != nil && noSession.MatchString(*said)
}

// lost looks into a request that failed. It reports whether the session was gone before the request came, and then retires it.
func (u *Upstream) lost(l *lease, x *exchange, err error) bool {
	unsent := !x.sent.Load() && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled)
	if x.turnedAway(err) || unsent && (u.server.URL == "" || errors.Is(err, sdk.ErrConnectionClosed)) {
		u.retire(l)
		return true
	}
	if x.status.Load() != http.StatusTooManyRequests {
		l.doubt()
	}
	return false
}

// lostInBand is for a server that reports a lost session as it would a tool's error. A tool can have sessions
// of its own to complain about, so this counts only if a listing, which runs no tool, gets the complaint too.
func (u *Upstream) lostInBand(ctx context.Context, l *lease, x *exchange, err error) bool {
	if x.turnedAway(err) || !x.inSession.Load() || !x.blamesSession() {
		return false
	}
	_, err = l.session.listTools(ctx)
	probe, failed := errors.AsType[listError](err)
	if !failed || !probe.blamesSession() || probe.status.Load() != x.status.Load() {
		return false
	}
	u.retire(l)
	return true
}

// lostListing is lost for a listing, which may be repeated whatever became of it.
func (u *Upstream) lostListing(l *lease, err error) bool {
	failed, ok := errors.AsType[listError](err)
	if ok && failed.blamesSession() {
		u.retire(l)
		return true
	}
	return ok && u.lost(l, failed.exchange, err)
}
