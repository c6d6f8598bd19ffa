package mcpbackend

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/catalog"
	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	// maxMessageBytes bounds one message from an upstream, and all pages of a list together.
	maxMessageBytes = 16 << 20
	maxListed       = 5000

	// handshakeRevision is the last one that starts with initialize.
	handshakeRevision = "2025-11-25"
)

// A session is one connection to an upstream, and for a command one process.
type session struct {
	*sdk.ClientSession
	tap *tap
	// ended is closed when the connection is gone.
	ended chan struct{}
}

// ListTools starts or reaches an upstream, lists its tools as it describes them, and lets go of it.
// Its error can quote a program's standard error, so it is for the operator's terminal and never for a log.
func ListTools(ctx context.Context, server endpoint.MCPBackend) ([]*sdk.Tool, error) {
	ctx, cancel := context.WithTimeout(ctx, server.Timeout)
	defer cancel()
	s, err := connect(ctx, server, func() {})
	if failed, ok := errors.AsType[startError](err); ok {
		return nil, fmt.Errorf("%w%s", failed.cause, failed.child.lastWords())
	} else if err != nil {
		return nil, err
	}
	defer s.close()
	definitions, err := s.listTools(ctx)
	var tools []*sdk.Tool
	for _, name := range slices.Sorted(maps.Keys(definitions)) {
		if tool := new(sdk.Tool); json.Unmarshal(definitions[name], tool) == nil {
			tools = append(tools, tool)
		}
	}
	return tools, err
}

// A startError leaves out what the program wrote, which can hold secrets that it found by itself, or an earlier call's data.
type startError struct {
	cause error
	child *command
}

func (e startError) Error() string {
	return e.cause.Error() + "; run the command by hand to see what it says"
}
func (e startError) Unwrap() error { return e.cause }

// connect calls toolsChanged whenever the upstream says that they have.
func connect(ctx context.Context, server endpoint.MCPBackend, toolsChanged func()) (*session, error) {
	if server.URL != "" {
		revision := new(atomic.Pointer[string])
		s, err := open(ctx, newHTTPTransport(server, revision), "", toolsChanged)
		if err == nil {
			revision.Store(&s.InitializeResult().ProtocolVersion)
		}
		return s, err
	}
	// Many programs ignore, or die of, a first message other than initialize.
	child := &command{server: server}
	first := handshakeRevision
	if server.Interactive {
		first = "" // Only the newest revision says which call a request for input belongs to.
	}
	s, err := open(ctx, child, first, toolsChanged)
	if rpcError(err) != nil && first != "" {
		s, err = open(ctx, child, "", toolsChanged)
	}
	if err != nil {
		return nil, startError{err, child}
	}
	return s, nil
}

func open(ctx context.Context, transport sdk.Transport, revision string, toolsChanged func()) (*session, error) {
	client := sdk.NewClient(&sdk.Implementation{Name: "nodgate", Version: "1"}, &sdk.ClientOptions{
		// Roots would replace the directories that a file server was started with.
		Capabilities: &sdk.ClientCapabilities{},
		// Answering a request for input would send the call a second time.
		MultiRoundTrip:         &sdk.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { toolsChanged() },
	})
	s := &session{tap: &tap{transport: transport}, ended: make(chan struct{})}
	var err error
	if s.ClientSession, err = client.Connect(ctx, s.tap, &sdk.ClientSessionOptions{ProtocolVersion: revision}); err != nil {
		_ = s.tap.Close() // The first error says more.
		return nil, err
	}
	go func() {
		_ = s.Wait() // Each call reports for itself what became of it.
		close(s.ended)
	}()
	return s, nil
}

// close cuts off the calls that are under way.
func (s *session) close() {
	_ = s.tap.Close() // There is nothing more to do with an upstream that ends badly.
	_ = s.Close()
}

func (s *session) listTools(ctx context.Context) (catalog.Tools, error) {
	tools := catalog.Tools{}
	if offers := s.InitializeResult().Capabilities; offers != nil && offers.Tools == nil && (offers.Resources != nil || offers.Prompts != nil) {
		return tools, nil
	}
	definitions, err := list(ctx, s, "tools", func(ctx context.Context, cursor string) (*sdk.ListToolsResult, error) {
		return s.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
	})
	for _, definition := range definitions {
		var tool struct {
			Name string `json:"name"`
		}
		// What has no name, or is not sound JSON, cannot be pinned. It is as good as absent.
		if json.Unmarshal(definition, &tool) == nil && tool.Name != "" && tools[tool.Name] == nil && keepable(&definition) {
			tools[tool.Name] = definition
		}
	}
	return tools, err
}

// list gathers the items under key from every page.
func list[Page any](ctx context.Context, s *session, key string, fetch func(ctx context.Context, cursor string) (Page, error)) (all []jsontext.Value, err error) {
	for cursor, size := "", 0; ; {
		raw, err := s.tap.ask(ctx, &exchange{}, func(ctx context.Context) error { _, err := fetch(ctx, cursor); return err })
		if err != nil {
			return nil, err
		}
		var page map[string]jsontext.Value
		var items []jsontext.Value
		if err := errors.Join(json.Unmarshal(raw, &page, tolerant), json.Unmarshal(page[key], &items, tolerant)); err != nil {
			return nil, fmt.Errorf("its answer is not a list of %s", key)
		}
		if all, size = append(all, items...), size+len(raw); len(all) > maxListed || size > maxMessageBytes {
			return nil, fmt.Errorf("it lists more than %d %s, or more than %d bytes", maxListed, key, maxMessageBytes)
		}
		if cursor = ""; json.Unmarshal(page["nextCursor"], &cursor) != nil || cursor == "" {
			return all, nil //nolint:nilerr // The last page has no cursor.
		}
	}
}

// tolerant keeps one unsound item from spoiling the others.
var tolerant = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
