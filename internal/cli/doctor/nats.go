package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/go-json-experiment/json"

	"github.com/nodgate/nodgate/internal/admission"
	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/gateway"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/embedded"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/notes"
)

const addRoom = "add room or raise the limit, or shorten retention"

var quiet = slog.New(slog.DiscardHandler)

func (e *exam) store(ctx context.Context) {
	if e.cfg.NATS == nil {
		// The embedded store is left unopened: opening it writes, and would keep a gateway from starting.
		e.ok("nats", "embedded, with every write synced before it is acknowledged")
		e.gateway(ctx)
		e.disk()
		e.keys(ctx, nil)
		return
	}
	conn, err := store.Dial(store.Settings(*e.cfg.NATS), quiet)
	if err != nil {
		e.report("nats", Failed, "see that the server runs, and check nats.url, nats.credentials and nats.ca", "%v", err)
		e.keys(ctx, nil)
		return
	}
	defer conn.Close()
	if err := store.CheckVersion(conn.ConnectedServerVersion()); err != nil {
		e.explained("nats", err, "")
	} else {
		e.ok("nats", "connected to %s, version %s", conn.ConnectedUrlRedacted(), conn.ConnectedServerVersion())
	}
	s := e.streams(ctx, conn)
	e.durability(ctx, conn)
	if e.keys(ctx, s); s != nil {
		e.writes(ctx, s)
	}
}

// writes has to store something, because a server that cannot write goes on answering everything else.
func (e *exam) writes(ctx context.Context, s *store.Store) {
	if _, err := s.Log(store.Intents).Append(context.WithoutCancel(ctx), notes.Empty()); err != nil {
		e.report("writes", Failed, "read the NATS server's log; make room or mend its disk, and restart it", "calls are refused, because the store cannot write: %v", err)
	}
}

func auditLog(s *store.Store) *auditlog.Log {
	return auditlog.New(s.Log(store.Audit), s.Log(store.Meta), quiet)
}

// gateway asks one that runs on the embedded store how it is.
func (e *exam) gateway(ctx context.Context) {
	switch running, notReady, err := maintenance.Readiness(ctx, e.cfg); {
	case err != nil:
		e.report("gateway", Failed, "read the gateway's log", "it runs, and does not answer: %v", err)
	case notReady != "":
		e.report("gateway", Failed, "read the gateway's log", "it runs, and is not ready. %s", notReady)
	case running:
		e.ok("gateway", "runs, and is ready")
	case !embedded.Exists(e.cfg.DataDir):
		e.goneStore()
	}
}

// goneStore is for where there is no store. It reports whether serve would refuse to make one.
func (e *exam) goneStore() bool {
	hasKeys, _ := state.KeysDir(e.cfg).Used() // The check of the keys reports a directory that cannot be read.
	gone := hasKeys || state.ReadKeysInUse(e.cfg.DataDir) != nil
	if gone {
		e.report("store", Failed, "run nodgate restore with a backup, or make an empty store on purpose, as before the first start, with nodgate provision --fresh",
			"it is gone, although this gateway has run before or has keys")
	}
	return gone
}

func (e *exam) disk() {
	dir := e.cfg.DataDir
	info, err := os.Stat(dir)
	for errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		info, err = os.Stat(dir)
	}
	var free int64
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s is not a directory", dir)
	} else if err == nil {
		free, err = embedded.DiskFree(dir)
	}
	if err != nil {
		e.report("storage", Failed, "set data_dir to a directory that this user can write to", "%v", err)
		return
	}
	// What the streams hold cannot be seen from here, so neither can the room under max_bytes.
	e.room(admission.Settings{ReserveBytes: int64(e.cfg.Admission.ReserveBytes)}, store.Usage{Limits: []store.Limit{{Name: "the disk", Free: free}}})
}

func (e *exam) room(settings admission.Settings, usage store.Usage) {
	switch room, limit := admission.Room(settings, usage); {
	case limit == "":
		e.report("storage", Warning, "set admission.max_bytes below the server's max_file_store, or give the account a storage limit",
			"no storage limit can be seen, so nodgate cannot stop before NATS is full")
	case room <= 0:
		e.report("storage", Failed, addRoom, "new calls are refused: only the reserve is left of %s", limit)
	default:
		e.ok("storage", "%s left for new work, bounded by %s", humanize.IBytes(uint64(room)), limit)
	}
}

// streams returns the store if it can be read.
func (e *exam) streams(ctx context.Context, conn *store.Conn) *store.Store {
	s, err := store.Open(ctx, conn, store.LookOnly)
	if errors.Is(err, store.ErrNoStore) {
		if !e.goneStore() {
			e.report("streams", Warning, "start nodgate serve, or run nodgate provision, to create the streams", "%v", err)
		}
		return nil
	}
	if errors.Is(err, store.ErrOlderFormat) {
		e.report("streams", Warning, "stop every gateway, and run nodgate provision with all of their keys to upgrade it", "%v", err)
		return nil
	}
	const access = "enable JetStream for this account, and let this user ask for stream and account information"
	var weaknesses []error
	if err == nil {
		weaknesses, err = s.Weaknesses(ctx)
	}
	if err != nil {
		e.explained("streams", err, access)
		return nil
	}
	if len(weaknesses) > 0 {
		e.explained("streams", errors.Join(weaknesses...), "")
	} else {
		e.ok("streams", "on file, set to drop nothing, with at least nats.replicas (%d) copies", conn.Replicas)
	}
	if usage, err := s.Usage(ctx); err != nil {
		e.explained("storage", err, access)
	} else {
		e.room(gateway.AdmissionSettings(e.cfg), usage)
	}
	switch backlog, err := auditLog(s).Backlog(ctx, intents.New(intents.Options{Log: s.Log(store.Intents), Logger: quiet})); {
	case err != nil:
		e.explained("audit", err, access)
	case backlog.Age > e.cfg.Admission.AuditLag:
		e.report("audit", Failed, "start a process with the audit service, and read its log", "new calls are refused: the audit log is %s behind", backlog.Age.Round(time.Second))
	default:
		e.ok("audit", "%d records wait for the audit log", backlog.Records)
	}
	return s
}

func (e *exam) durability(ctx context.Context, conn *store.Conn) {
	var servers []store.Server
	if len(e.Monitors) == 0 && e.SystemCredentials == "" {
		if servers, _ = conn.Servers(ctx); len(servers) == 0 {
			e.report("durability", Unchecked, "give --nats-monitor or --nats-system-credentials, or see that each server has sync_interval: always",
				"NATS does not tell this account whether it syncs before it acknowledges")
		}
	}
	for _, monitor := range e.Monitors {
		server, err := askMonitor(ctx, monitor)
		if err != nil {
			e.report("durability", Failed, "give the URL of the server's http_port, such as http://127.0.0.1:8222", "%v", err)
			continue
		}
		servers = append(servers, server)
	}
	if e.SystemCredentials != "" {
		more, err := e.askSystem(ctx)
		if servers = append(servers, more...); err != nil {
			e.report("durability", Failed, "give the credentials of a user of the system account", "%v", err)
		}
	}
	unsynced := Failed
	if e.cfg.NATS.AllowUnsynced {
		unsynced = Warning
	}
	for _, server := range servers {
		if settings := server.JetStream.Config; settings != nil && settings.SyncAlways {
			e.ok("durability", "%s syncs before it acknowledges", server.Name)
		} else if settings != nil {
			e.report("durability", unsynced, "set sync_interval: always in its jetstream block, and restart it",
				"%s acknowledges before it syncs, so a power loss could let a call run twice", server.Name)
		}
	}
}

func (e *exam) askSystem(ctx context.Context) ([]store.Server, error) {
	settings := store.Settings(*e.cfg.NATS)
	settings.Credentials, settings.NKey = e.SystemCredentials, ""
	conn, err := store.Dial(settings, quiet)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.Servers(ctx)
}

// askMonitor reads what a server says of itself. It follows no redirect.
func askMonitor(ctx context.Context, monitor string) (server store.Server, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(strings.TrimSuffix(monitor, "/"), "/varz")+"/varz", nil)
	if err != nil {
		return server, err
	}
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return server, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return server, fmt.Errorf("%s answered %d", request.URL.Redacted(), response.StatusCode)
	}
	if err = json.UnmarshalRead(http.MaxBytesReader(nil, response.Body, 1<<20), &server); err == nil && server.JetStream.Config == nil {
		err = errors.New("the answer is not that of a NATS server with JetStream")
	}
	return server, err
}
