package guard

import (
	"bytes"
	"io"
	"net/http"
	"time"

	"github.com/nodgate/nodgate/internal/api/web"
	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/identity"
	"github.com/nodgate/nodgate/internal/intent"
)

const (
	// smallBody is the size up to which a body is not counted, so that large calls keep out no halt, decision or withdrawal.
	smallBody = 4 << 10
	// bodyRoom is what a caller's bodies may fill together, besides those of its held calls.
	bodyRoom = 16 << 20
	// tenantRooms is how many callers' room one tenant may fill.
	tenantRooms = 8
	// refusalGap is the least time between two refusals for want of room.
	refusalGap = 500 * time.Microsecond
)

// limitBodies bounds, in the same way on every route, each body and what a caller's and a tenant's bodies fill together.
func (g *Guard) limitBodies(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, size, most := identity.From(r.Context()), r.ContentLength, g.RequestBytes
		if size < 0 {
			if size = g.readUndeclared(w, r, most); size < 0 {
				return
			}
		}
		if size > most {
			g.Notes.Note(entry.Refusal(entry.AccessRefused, caller, intent.CodeTooLarge))
			web.Refuse(w, r, intent.Refuse(intent.CodeTooLarge, "The request is larger than the limit of %d bytes.", most))
			return
		}
		if release := g.takeBodyRoom(w, r, size); release != nil {
			defer release()
			next.ServeHTTP(w, r)
		}
	})
}

// readUndeclared finds the size of a body that does not declare it, or that it is larger than most.
// The body counts as the largest while it is read. The size is negative if the request has been answered.
func (g *Guard) readUndeclared(w http.ResponseWriter, r *http.Request, most int64) (size int64) {
	var body bytes.Buffer
	size, err := body.ReadFrom(io.LimitReader(r.Body, smallBody+1))
	if err == nil && size > smallBody {
		release := g.takeBodyRoom(w, r, most)
		if release == nil {
			return -1
		}
		defer release()
		_, err = body.ReadFrom(io.LimitReader(r.Body, most+1-size))
	}
	if err != nil {
		web.Refuse(w, r, intent.Refuse(intent.CodeInvalid, "The request's body was cut off."))
		return -1
	}
	r.Body = io.NopCloser(&body)
	return int64(body.Len())
}

// takeBodyRoom answers the request, and returns nil, if its caller has no room for a body of the size.
func (g *Guard) takeBodyRoom(w http.ResponseWriter, r *http.Request, size int64) (release func()) {
	if size <= smallBody {
		return func() {}
	}
	caller, p := identity.From(r.Context()), g.Policy.Current()
	var largestHeld int
	for _, tool := range p.Tools() {
		if tool.Gated() {
			largestHeld = max(largestHeld, int(tool.Spec.Limits.ArgumentBytes)+smallBody)
		}
	}
	room := max(bodyRoom, 2*int(g.RequestBytes)) + p.Limits.OpenIntents*largestHeld
	if release = g.bodies.Take(caller, int(size), room, tenantRooms*room); release == nil {
		g.Notes.Note(entry.Refusal(entry.AccessRefused, caller, intent.CodeRateLimited))
		// A flood that is told no at once is back at once, and others would queue behind it for a processor.
		if done, err := g.refusing.Take(r.Context(), caller); err == nil {
			time.Sleep(refusalGap)
			done()
		}
		// A client that is still sending would see a broken connection, and could not tell that nothing was done.
		_, _ = io.CopyN(io.Discard, r.Body, size)
		web.TooMany(w, "Too many large requests are under way, so this one was not read. Retry when some have ended.")
	}
	return release
}
