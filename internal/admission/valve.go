package admission

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/audit/auditlog"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/policy"
	"github.com/nodgate/nodgate/internal/store"
)

const (
	// intentOverhead is ample for an intent's later events, decisions and audit entries.
	intentOverhead = 16 << 10
	callOverhead   = 1 << 10
	// startGrace lets audit catch up on what was recorded before everything stopped.
	startGrace = 10 * time.Second
)

var (
	errAuditBehind = intent.Refuse(intent.CodeAuditBehind, "The audit log has fallen too far behind, so no new calls are accepted. Calls that were accepted go on. Try again later, or tell the gateway's operator.")
	errStoreFailed = intent.Refuse(intent.CodeUnavailable, "The gateway's store cannot record calls, so this one was not made. Try again later, or tell the gateway's operator.")
	errStoreFull   = intent.Refuse(intent.CodeStoreFull, "The gateway's storage is nearly full, so no new calls are accepted. Calls that were accepted go on. Try again later, or tell the gateway's operator.")
)

// Settings say when new work is refused.
type Settings struct {
	AuditLag time.Duration
	// MaxBytes is zero if only the limits that NATS and the disk report apply.
	ReserveBytes, MaxBytes int64
}

// ValveOptions are what a Valve needs.
type ValveOptions struct {
	Settings Settings
	Store    *store.Store
	// Census counts the intents that are not final.
	Census  func() intent.Census
	Backlog func(context.Context) (auditlog.Backlog, error)
	Policy  *policy.Source
	Log     *slog.Logger
}

// A Valve turns new work away while there is still room for accepted work to end and be audited.
type Valve struct {
	ValveOptions
	started time.Time

	mu      sync.Mutex
	refusal *intent.Refusal
	// room is the last poll's, less what has been admitted since, so that a burst cannot outrun the polls.
	room int64
}

// NewValve returns a valve that is open until Poll finds otherwise.
func NewValve(opts ValveOptions) *Valve {
	return &Valve{ValveOptions: opts, started: time.Now(), room: math.MaxInt64}
}

// Admit returns the refusal of a new call, if there is one. It asks NATS nothing.
func (v *Valve) Admit(tool *policy.Tool, call intent.Call) error {
	need := int64(callOverhead)
	if tool.Gated() {
		need = int64(len(call.Arguments)) + toEnd(tool.Spec.Limits.ResultBytes)
	}
	if tool.Preview != nil {
		need += int64(tool.Spec.Limits.ResultBytes)
	}
	return v.take(need)
}

// AdmitRead is Admit for the reading of a resource or prompt.
func (v *Valve) AdmitRead() error { return v.take(callOverhead) }

func (v *Valve) take(need int64) error {
	// Writes outlast a lost connection.
	if err := v.Store.Failure(); err != nil && !errors.Is(err, store.ErrDisconnected) {
		return errStoreFailed
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.refusal != nil:
		return v.refusal
	case need > v.room:
		return errStoreFull
	}
	v.room -= need
	return nil
}

func toEnd[Size ~int](resultBytes Size) int64 { return int64(resultBytes) + intentOverhead }

// A Reading is how near new work is to being refused.
type Reading struct {
	Audit auditlog.Backlog
	Used  int64
	// Room is what new work may fill, and Limit names what sets it. That is "" if nothing does.
	Room    int64
	Limit   string
	Refusal *intent.Refusal
}

// Read measures the store, and changes nothing.
func (v *Valve) Read(ctx context.Context) (r Reading, err error) {
	// Intents are counted first: one that ends meanwhile is then allowed for twice, and not missed.
	census := v.Census()
	p := v.Policy.Current()
	var owed int64
	for group, tally := range census {
		limits := p.Limits.ToolLimits
		if tool := p.Tool(group.Tool); tool != nil {
			limits = tool.Spec.Limits
		}
		owed += int64(tally.Count) * toEnd(limits.ResultBytes)
	}
	usage, err := v.Store.Usage(ctx)
	if err != nil {
		return r, err
	}
	if r.Audit, err = v.Backlog(ctx); err != nil {
		return r, err
	}
	r.Used = usage.Used
	if r.Room, r.Limit = Room(v.Settings, usage); r.Limit != "" {
		r.Room -= owed
	}
	switch {
	case r.Room < toEnd(p.Limits.ResultBytes):
		r.Refusal = errStoreFull
	case r.Audit.Age > v.Settings.AuditLag && time.Since(v.started) > min(startGrace, v.Settings.AuditLag):
		r.Refusal = errAuditBehind
	}
	return r, nil
}

// Room returns what is free beyond the reserve under the tightest limit, and that limit's name, or "".
func Room(cfg Settings, usage store.Usage) (room int64, limit string) {
	limits := usage.Limits
	if most := cfg.MaxBytes; most > 0 {
		limits = append([]store.Limit{{Name: "admission.max_bytes", Size: most, Free: most - usage.Used}}, limits...)
	}
	room = math.MaxInt64
	for _, l := range limits {
		reserve := cfg.ReserveBytes
		if l.Size > 0 {
			reserve = min(reserve, l.Size/4)
		}
		if l.Free-reserve < room {
			room, limit = l.Free-reserve, l.Name
		}
	}
	return room, limit
}

// Poll opens or closes the valve. If the store cannot be read, it stays as it is.
func (v *Valve) Poll(ctx context.Context) error {
	r, err := v.Read(ctx)
	if err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	switch r.Refusal {
	case v.refusal:
	case nil:
		v.Log.Info("accepting new calls again")
	case errStoreFull:
		v.Log.Error("refusing new calls: storage is nearly full; add room, or shorten retention", "limit", r.Limit, "used_bytes", r.Used)
	default:
		v.Log.Error("refusing new calls: the audit log is behind; see that an audit service runs", "behind", r.Audit.Age.Round(time.Second).String())
	}
	v.refusal, v.room = r.Refusal, r.Room
	return nil
}
