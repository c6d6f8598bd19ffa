package mcpbackend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"path/filepath"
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
	maxPages        = 1000
)

// A session is one connection to an upstream, and for a command one process.
type session struct {
	*sdk.ClientSession
	tap *tap
	// ended is closed when the connection is gone.
	ended chan struct{}
	// hashes are those of the latest listing.
	hashes atomic.Pointer[map[string]string]
}

// ListTools starts or reaches an upstream, lists its tools as it describes them, and lets go of it.
// Its error can quote a program's standard error, so it is for the operator's terminal and never for a log.
func ListTools(ctx context.Context, server endpoint.MCPBackend) ([]*sdk.Tool, error) {
	if server.AsCaller != nil {
		return nil, errors.New("it lists its tools only to a caller who has an account there")
	}
	ctx, cancel := context.WithTimeout(ctx, server.Timeout)
	defer cancel()
	s, err := (&dialer{server: server}).connect(ctx, &lease{}, func() {})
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

// open offers a root only if it is given one, since roots replace the directories that a file server was started with.
func open(ctx context.Context, transport sdk.Transport, revision, root string, toolsChanged func()) (*session, error) {
	capabilities := &sdk.ClientCapabilities{}
	if root != "" {
		capabilities.RootsV2 = &sdk.RootCapabilities{} //nolint:staticcheck // File servers still ask for them.
	}
	client := sdk.NewClient(&sdk.Implementation{Name: "nodgate", Version: "1"}, &sdk.ClientOptions{
		Capabilities: capabilities,
		// Answering a request for input would send the call a second time.
		MultiRoundTrip:         &sdk.MultiRoundTripOptions{Disabled: true},
		ToolListChangedHandler: func(context.Context, *sdk.ToolListChangedRequest) { toolsChanged() },
	})
	if root != "" {
		address := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(root))}
		client.AddRoots(&sdk.Root{URI: address.String(), Name: filepath.Base(root)}) //nolint:staticcheck // As above.
	}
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
		s.hashes.Store(new(map[string]string))
		return tools, nil
	}
	definitions, err := list(ctx, s, "tools", func(ctx context.Context, cursor string) (*sdk.ListToolsResult, error) {
		return s.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
	})
	if err != nil {
		return nil, err
	}
	hashes := make(map[string]string, len(definitions))
	for _, definition := range definitions {
		var tool struct {
			Name string `json:"name"`
		}
		// What has no name, or is not sound JSON, cannot be pinned. It is as good as absent.
		if json.Unmarshal(definition, &tool) == nil && tool.Name != "" && tool.Name != catalog.Instructions && tools[tool.Name] == nil && keepable(&definition) {
			tools[tool.Name], hashes[tool.Name] = definition, catalog.Hash(definition)
		}
	}
	s.hashes.Store(&hashes)
	return tools, nil
}

// hash is that of a tool's definition when the session last listed it.
func (s *session) hash(tool string) string { return (*s.hashes.Load())[tool] }

// introduction is what the server said of itself when the session began.
func (s *session) introduction() jsontext.Value {
	greeted := s.InitializeResult()
	about := cmp.Or(greeted.ServerInfo, &sdk.Implementation{})
	return catalog.Introduction{Name: about.Name, Title: about.Title, Instructions: greeted.Instructions}.Definition()
}

// A listError is the failure of the request for a page.
type listError struct {
	error
	*exchange
}

func (e listError) Unwrap() error { return e.error }

// list gathers the items under key from every page.
func list[Page any](ctx context.Context, s *session, key string, fetch func(ctx context.Context, cursor string) (Page, error)) (all []jsontext.Value, err error) {
	seen := map[string]bool{}
	for cursor, size := "", 0; ; {
		x := &exchange{}
		raw, err := s.tap.ask(ctx, x, func(ctx context.Context) error { _, err := fetch(ctx, cursor); return err })
		if err != nil {
			return nil, listError{err, x}
		}
		var page map[string]jsontext.Value
		var items []jsontext.Value
		if err := errors.Join(json.Unmarshal(raw, &page, tolerant), json.Unmarshal(page[key], &items, tolerant)); err != nil {
			return nil, fmt.Errorf("its answer is not a list of %s", key)
		}
		if all, size = append(all, items...), size+len(raw); len(all) > maxListed || size > maxMessageBytes || len(seen) > maxPages {
			return nil, fmt.Errorf("it lists more than %d %s, %d pages or %d bytes", maxListed, key, maxPages, maxMessageBytes)
		}
		if cursor = ""; json.Unmarshal(page["nextCursor"], &cursor) != nil || cursor == "" || seen[cursor] {
			return all, nil //nolint:nilerr // The last page has no cursor, or one that leads round in a circle.
		}
		seen[cursor] = true
	}
}

// tolerant keeps one unsound item from spoiling the others.
var tolerant = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
