package approver

import (
	"context"
	"time"

	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/relay"
)

// attendanceTimeout bounds what an mcp service that does not answer adds to a list.
const attendanceTimeout = 2 * time.Second

// Unattended returns since when nobody has waited for each of the pending intents for which nobody does.
// Unless poller is zero, it is who reads them, which for their caller counts as waiting.
func (a *Approver) Unattended(ctx context.Context, poller intent.Principal, intents ...*intent.Intent) map[intent.ID]time.Time {
	var callers []relay.Attendee
	var ids []intent.ID
	for _, in := range intents {
		if in.Status == intent.Pending {
			callers, ids = append(callers, relay.NewAttendee(in, poller)), append(ids, in.ID)
		}
	}
	if callers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, attendanceTimeout)
	defer cancel()
	// Without an answer nothing is known, and people can still decide.
	reply, _ := relay.Unattended.Ask(ctx, a.opts.Relay, callers)
	since := map[intent.ID]time.Time{}
	for i, caller := range callers {
		if at, gone := reply[caller.Ref.ID]; gone {
			since[ids[i]] = at
		}
	}
	return since
}
