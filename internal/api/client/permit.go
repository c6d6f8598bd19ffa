package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/pace"
)

const (
	// outage is how long the gateway may be away, as for a restart, once it has an intent.
	outage        = 15 * time.Second
	askEvery      = 500 * time.Millisecond
	withdrawLimit = 4 * time.Second
)

// Permit asks for a permission that no other call shares, and waits for it until ctx ends. It returns
// no error only if the caller may act now, on the intent's arguments: an approver may have amended them.
// If it gives up, it withdraws the call. waiting, if set, is told when the answer does not come at once.
func (c *Client) Permit(ctx context.Context, call api.CallRequest, waiting func(api.Intent)) (api.Intent, error) {
	body, err := json.Marshal(call)
	if err != nil {
		return api.Intent{}, fmt.Errorf("write the request: %w", err)
	}
	key := rand.Text()
	ask := func(ctx context.Context, wait string) (api.Intent, error) {
		return send[api.Intent](ctx, c, http.MethodPost, "/v1/intents?wait="+wait, http.Header{"Idempotency-Key": {key}}, body)
	}
	in, err := ask(ctx, "1s")
	if _, unsent := errors.AsType[Unsent](err); unsent || Code(err) != "" {
		return in, err
	}
	if err == nil && in.Status.Open() && waiting != nil {
		waiting(in)
	}
	for err == nil && in.Status.Open() {
		var later api.Intent
		pause := time.After(askEvery)
		if later, err = persist(ctx, func() (api.Intent, error) {
			return send[api.Intent](ctx, c, http.MethodGet, intentPath(in.ID)+"?wait=30s", nil, nil)
		}); err == nil {
			// A gateway that holds too many calls answers at once.
			if in = later; in.Status.Open() {
				<-pause
			}
		}
	}
	if err = cmp.Or(context.Cause(ctx), err); err == nil {
		return in, permission(in)
	}

	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), withdrawLimit)
	defer cancel()
	if in.ID == "" {
		// The answer was lost. The key finds the intent again.
		if in, _ = ask(parting, "0s"); in.ID == "" {
			return in, err
		}
	}
	if _, failure := send[api.Intent](parting, c, http.MethodPost, intentPath(in.ID)+"/withdrawal", nil, nil); failure != nil {
		return in, fmt.Errorf("%w; intent %s could not be withdrawn, and nothing will act on it", err, inert.Text(in.ID.Short()))
	}
	return in, err
}

// permission returns why the caller may not act on an intent that has ended.
func permission(in api.Intent) error {
	switch {
	case in.Status == intent.Permitted && time.Now().Before(in.ExpiresAt):
		return nil
	case in.Status == intent.Permitted:
		return fmt.Errorf("the permission lapsed at %s; check this machine's clock, and ask again", in.ExpiresAt.Format(time.RFC3339))
	case in.Status == intent.Succeeded || in.ID == "":
		return fmt.Errorf("%s is not a permit, so the gateway has called its backend; give the tool permit: true", inert.Text(in.Tool))
	}
	why := fmt.Sprintf("intent %s ended as %s", in.ID.Short(), in.Status)
	for _, d := range in.Decisions {
		if d.Verdict == intent.Deny {
			why = fmt.Sprintf("%s denied intent %s", cmp.Or(d.By.Name, d.By.Subject), in.ID.Short())
			if d.Reason != "" {
				why += ": " + d.Reason
			}
			return errors.New(inert.Text(why))
		}
	}
	if in.Outcome != nil && in.Outcome.Message != "" {
		why += ": " + in.Outcome.Message
	}
	return errors.New(inert.Text(why))
}

// Report records the exit code of what a permit allowed.
func (c *Client) Report(ctx context.Context, id intent.ID, exitCode int) error {
	_, err := persist(ctx, func() (api.Intent, error) {
		return Post[api.Intent](ctx, c, intentPath(id)+"/report", api.ReportRequest{ExitCode: &exitCode})
	})
	return err
}

// persist repeats a request that is safe to repeat, through a short outage.
func persist(ctx context.Context, request func() (api.Intent, error)) (api.Intent, error) {
	var since time.Time
	for {
		in, err := request()
		refusal, answered := errors.AsType[*Error](err)
		if since = cmp.Or(since, time.Now()); err == nil || time.Since(since) > outage ||
			answered && refusal.Status < http.StatusInternalServerError && refusal.Status != http.StatusTooManyRequests {
			return in, err
		}
		if !pace.Sleep(ctx, askEvery) {
			return in, err
		}
	}
}
