package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/keys"
	"github.com/nodgate/nodgate/internal/maintenance"
	"github.com/nodgate/nodgate/internal/relay"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/internal/store/intents"
	"github.com/nodgate/nodgate/internal/store/log"
	"github.com/nodgate/nodgate/internal/store/notes"
	"github.com/nodgate/nodgate/internal/store/roster"
	"github.com/nodgate/nodgate/services/approver"
	"github.com/nodgate/nodgate/services/audit/janitor"
	"github.com/nodgate/nodgate/services/executor"
	"github.com/nodgate/nodgate/services/mcp"
)

// KeysNeeded returns the keys that a process with these services has to hold. nil stands for all services.
func KeysNeeded(services []Service) keys.Needs {
	p := plan{services: services}
	if len(services) == 0 {
		p.services = Services
	}
	return keys.Needs{Decision: p.runs(Approver), Call: p.runs(MCP), Data: p.runs(MCP, Approver, Executor), Audit: p.runs(Audit), Account: p.runs(Executor)}
}

func (g *Gateway) log(stream string) log.Log { return g.state.Store.Log(stream) }

func (g *Gateway) openState(ctx context.Context) error {
	conn, err := g.opts.Connect(g.cfg, g.opts.Log)
	if err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { conn.Close() })
	if g.relay, err = conn.Connect(); err != nil {
		return err
	}
	g.onShutdown(func(context.Context) { g.relay.Close() })
	g.state, err = state.Open(ctx, g.cfg, conn, state.Options{Needs: KeysNeeded(g.plan.services), Appended: g.observer.Appended, Logger: g.opts.Log})
	if err != nil {
		return err
	}
	if g.link = relay.Shared(g.relay, g.state.Keys.Chain); conn.Embedded != nil {
		g.link = g.link.Local()
	}
	g.whileWritable(func(ctx context.Context) { _ = g.state.SaveExtent(ctx) }) // The last one saved still holds.
	g.notes = notes.Open(notes.Options{Intents: g.log(store.Intents), Meta: g.log(store.Meta), Noted: g.observer.Noted, Logger: g.opts.Log})
	g.onShutdown(g.notes.Close)
	if g.plan.runs(MCP, Approver) {
		g.people = roster.New(roster.Options{Meta: g.log(store.Meta), Chain: g.state.Keys.Chain, MetaKeys: g.state.Store.MetaKeys, Logger: g.opts.Log})
		g.background(g.people.Run)
	}
	return g.plan.policy.Current().CheckRecordSize(int(conn.MaxPayload()))
}

// establishAccountKey leaves a gateway without as_caller as it is, whether or not it has the key.
func (g *Gateway) establishAccountKey(ctx context.Context, cfg *config.Config) error {
	if !g.plan.runs(Executor) || !cfg.KeepsAccounts() {
		return nil
	}
	defer g.state.NoteKeysInUse()
	return g.state.Keys.Account.Establish(ctx)
}

func (g *Gateway) writable() bool { return g.state.Store.Failure() == nil }

// whileWritable is onShutdown for a write that is not worth waiting for.
func (g *Gateway) whileWritable(write func(context.Context)) {
	g.onShutdown(func(ctx context.Context) {
		if g.writable() {
			write(ctx)
		}
	})
}

// views holds those of this process's services.
type views struct {
	audit    *janitor.View
	executor *executor.View
	approver *approver.View
	mcp      *mcp.View
	// all has those that are open, each holding at least the intents of the one before.
	all []intents.AnyView
}

func (v *views) fullest() intents.AnyView { return v.all[len(v.all)-1] }

// seq returns the last record that all of them include.
func (v *views) seq() uint64 {
	return slices.MinFunc(v.all, func(a, b intents.AnyView) int { return cmp.Compare(a.Seq(), b.Seq()) }).Seq()
}

func (g *Gateway) openViews(ctx context.Context) error {
	v, s := &g.views, g.state.Intents
	var opening errgroup.Group
	for service, open := range map[Service]func() error{
		Audit:    func() (err error) { v.audit, err = janitor.OpenView(ctx, s); return err },
		Executor: func() (err error) { v.executor, err = executor.OpenView(ctx, s); return err },
		Approver: func() (err error) { v.approver, err = approver.OpenView(ctx, s, g.people); return err },
		MCP:      func() (err error) { v.mcp, err = mcp.OpenView(ctx, s); return err },
	} {
		if g.plan.runs(service) {
			opening.Go(open)
		}
	}
	err := opening.Wait()
	keepView(g, v.audit)
	keepView(g, v.executor)
	keepView(g, v.approver)
	keepView(g, v.mcp)
	return err
}

// keepView takes charge of a view, unless it has not been opened.
func keepView[T any](g *Gateway, view *intents.View[T]) {
	if view != nil {
		g.views.all = append(g.views.all, view)
		g.whileWritable(func(ctx context.Context) { _ = view.SaveBookmark(ctx) }) // Without it, the next start reads a little more.
		g.onShutdown(func(context.Context) { view.Close() })
	}
}

// ErrStoreRecovered is what [Gateway.Failed] yields when the embedded store has stopped writing, and its disk works again. Another Start mends it.
var ErrStoreRecovered = errors.New("the embedded store failed to write, and has to be opened again")

// maintain watches over the store and the keys while the gateway serves.
func (g *Gateway) maintain() {
	s := g.state
	g.schedule(10*time.Second, "recording how far the store reaches", s.SaveExtent)
	if server := s.Store.Embedded; server != nil {
		s.NoteAuditKey(g.draining)
		g.schedule(time.Second, "watching the store", func(context.Context) error {
			if server.Failure() != nil && server.DiskWorks() {
				g.fail(ErrStoreRecovered)
			}
			return nil
		})
		if stop, err := maintenance.Serve(g.cfg.DataDir, s, g.notReady, g.opts.Log); err != nil {
			g.opts.Log.Warn("backups and key rotations will need this gateway to be stopped", "error", err)
		} else {
			g.onShutdown(func(context.Context) { stop() })
		}
		return
	}
	host, _ := os.Hostname() // The rest still tells processes apart.
	holder := s.Keys.NewHolder(g.log(store.Holders), fmt.Sprintf("%v on %s, process %d", g.plan.services, host, os.Getpid()))
	_ = holder.Announce(g.draining)                                      // The next round logs what is wrong.
	g.whileWritable(func(ctx context.Context) { _ = holder.Leave(ctx) }) // Its lease ends in any case.
	g.schedule(time.Second, "taking up new keys", func(ctx context.Context) error {
		err := s.Keys.Refresh(ctx)
		if err == nil {
			s.NoteKeysInUse()
		} else if errors.Is(err, keys.ErrNotHeld) || errors.Is(err, log.ErrDamaged) {
			g.fail(err)
		}
		return errors.Join(err, holder.Announce(ctx))
	})
}
