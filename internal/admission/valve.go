package admission

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/nodgate/nodgate/internal/config"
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
	errStoreFull   = intent.Refuse(intent.CodeStoreFull, "The gateway's storage is nearly full, so no new calls are accepted. Calls that were accepted go on. Try again later, or tell the gateway's operator.")
)

// A Valve turns new work away while there is still room for accepted work to end and be audited.
type Valve struct {
	cfg     config.Admission
	intents *store.Intents
	policy  *policy.Source
	log     *slog.Logger
	started time.Time

	mu      sync.Mutex
	refusal *intent.Refusal
	// room is the last poll's, less what has been admitted since, so that a burst cannot outrun the polls.
	room int64
}

// NewValve returns a valve that is open until Poll finds otherwise.
func NewValve(cfg config.Admission, intents *store.Intents, source *policy.Source, log *slog.Logger) *Valve {
	return &Valve{cfg: cfg, intents: intents, policy: source, log: log, started: time.Now(), room: math.MaxInt64}
}

// Admit returns the refusal of a new call, if there is one. It asks NATS nothing.
func (v *Valve) Admit(tool *policy.Tool, call intent.Call) error {
	need := int64(callOverhead)
	if tool.Gated() {
		need = int64(len(call.Arguments)) + toEnd(tool.Spec.Limits)
	}
	if tool.Preview != nil {
		need += int64(tool.Spec.Limits.ResultBytes)
	}
	return v.take(need)
}

// AdmitRead is Admit for the reading of a resource or prompt.
func (v *Valve) AdmitRead() error { return v.take(callOverhead) }

func (v *Valve) take(need int64) error {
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

func toEnd(limits config.ToolLimits) int64 { return int64(limits.ResultBytes) + intentOverhead }

// A Reading is how near new work is to being refused.
type Reading struct {
	Audit store.Backlog
	Used  int64
	// Room is what new work may fill, and Limit names what sets it. That is "" if nothing does.
	Room    int64
	Limit   string
	Refusal *intent.Refusal
}

// Read measures the store, and changes nothing.
func (v *Valve) Read(ctx context.Context) (r Reading, err error) {
	// Intents are counted first: one that ends meanwhile is then allowed for twice, and not missed.
	census, _ := v.intents.Census()
	p := v.policy.Current()
	var owed int64
	for group, tally := range census {
		limits := p.Limits.ToolLimits
		if tool := p.Tool(group.Tool); tool != nil {
			limits = tool.Spec.Limits
		}
		owed += int64(tally.Count) * toEnd(limits)
	}
	usage, err := v.intents.Usage(ctx)
	if err != nil {
		return r, err
	}
	if r.Audit, err = v.intents.AuditBacklog(ctx); err != nil {
		return r, err
	}
	r.Used = usage.Used
	if r.Room, r.Limit = Room(v.cfg, usage); r.Limit != "" {
		r.Room -= owed
	}
	switch {
	case r.Room < toEnd(p.Limits.ToolLimits):
		r.Refusal = errStoreFull
	case r.Audit.Age > v.cfg.AuditLag && time.Since(v.started) > min(startGrace, v.cfg.AuditLag):
		r.Refusal = errAuditBehind
	}
	return r, nil
}

// Room returns what is free beyond the reserve under the tightest limit, and that limit's name, or "".
func Room(cfg config.Admission, usage store.Usage) (room int64, limit string) {
	limits := usage.Limits
	if most := int64(cfg.MaxBytes); most > 0 {
		limits = append([]store.Limit{{Name: "admission.max_bytes", Size: most, Free: most - usage.Used}}, limits...)
	}
	room = math.MaxInt64
	for _, l := range limits {
		reserve := int64(cfg.ReserveBytes)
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
		v.log.Info("accepting new calls again")
	case errStoreFull:
		v.log.Error("refusing new calls: storage is nearly full; add room, or shorten retention", "limit", r.Limit, "used_bytes", r.Used)
	default:
		v.log.Error("refusing new calls: the audit log is behind; see that an audit service runs", "behind", r.Audit.Age.Round(time.Second).String())
	}
	v.refusal, v.room = r.Refusal, r.Room
	return nil
}
