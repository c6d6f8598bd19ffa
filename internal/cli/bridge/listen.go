package bridge

import (
	"context"
	"net/http"
	"time"

	"github.com/tmaxmax/go-sse"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/pace"
)

// A client of revision 2026-07-28 subscribes for itself. An older one expects notices unasked, so the bridge subscribes for it.
const (
	subscription = `{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{` +
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
		`"io.modelcontextprotocol/clientInfo":{"name":"nodgate stdio","version":"1"}}}}`
	toolsChanged = "notifications/tools/list_changed"
)

// noteReached lets the listener go the way that a message has just gone.
func (b *Bridge) noteReached(gate *client.Client) {
	b.mu.Lock()
	defer b.mu.Unlock()
	select {
	case <-b.reached:
	default:
	}
	if b.follows {
		b.reached <- gate
	}
}

// listen keeps a subscription open. It never asks b.Gateway, which would start a personal gateway that its owner has stopped.
// So after reachWithin without the gateway, it waits for the client's next message to find that.
func (b *Bridge) listen(ctx context.Context) {
	var l listener
	var gate *client.Client
	var retry <-chan time.Time
	var lastHeard time.Time
	for failures := 0; ; failures++ {
		select {
		case gate = <-b.reached:
		case <-retry:
		case <-ctx.Done():
			return
		}
		if l.subscribe(ctx, gate, func() { b.write(ctx, []byte(`{"jsonrpc":"2.0","method":"`+toolsChanged+`"}`)) }) {
			failures, lastHeard = 0, time.Now()
		}
		if retry = nil; time.Since(lastHeard) < reachWithin {
			retry = time.After(pace.Backoff{First: 500 * time.Millisecond, Longest: reachWithin / 4}.After(failures))
		}
	}
}

// A listener remembers, from one subscription to the next, the version of the list at its start.
type listener struct{ version string }

// subscribe calls changed for each change, one since the last subscription included. It reports whether the gateway subscribed it.
func (l *listener) subscribe(ctx context.Context, gate *client.Client, changed func()) (subscribed bool) {
	response, err := gate.Forward(ctx, http.Header{"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {"subscriptions/listen"}}, []byte(subscription))
	if err != nil {
		return false
	}
	defer response.Body.Close()
	for event, err := range sse.Read(response.Body, nil) {
		messages, unsound := open([]byte(event.Data))
		if err != nil || unsound != nil || len(messages) != 1 {
			continue
		}
		switch version := response.Header.Get("ETag"); messages[0].Method {
		case "notifications/subscriptions/acknowledged":
			if l.version != "" && l.version != version {
				changed()
			}
			subscribed, l.version = true, version
		case toolsChanged:
			l.version = "unknown"
			changed()
		}
	}
	return subscribed
}
