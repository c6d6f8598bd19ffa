//go:build unix

package durability_test

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/config"
	"github.com/nodgate/nodgate/internal/intent"
	"github.com/nodgate/nodgate/internal/state"
	"github.com/nodgate/nodgate/internal/store"
	"github.com/nodgate/nodgate/test/rig"
)

// A fate is what the proxy does with one attempt at a write.
type fate string

const (
	delivered      fate = "delivered"
	lost           fate = "lost"
	unacknowledged fate = "stored but unacknowledged"
)

// A write is a compare-and-set publish, as seen on the wire.
type write struct {
	// kind is an event's type, approval or spend, or else the second token of the subject, or call_started for notes that have one.
	kind string
	// caller is empty unless the write belongs to an intent.
	caller string
	// repeated is set if the same write has been attempted before.
	repeated bool
	// batch names the atomic batch that this attempt is part of, if any.
	batch string
}

// diverted is where the acknowledgements go that their writers never get.
const diverted = "test.diverted"

// A proxy stands between gateways and NATS.
type proxy struct {
	// judge is called for one write at a time.
	judge    func(write) fate
	diverted *nats.Subscription
	rig      *rig.Rig
	// embedded makes a failed attempt get a useless answer instead of none, since all other writes wait behind it.
	embedded bool

	mu      sync.Mutex
	seen    map[string]bool
	callers map[intent.ID]string
	// batches holds the fate of each that has a write which is not delivered.
	batches map[string]fate
}

func newProxy(r *rig.Rig, judge func(write) fate) *proxy {
	return &proxy{judge: judge, rig: r, seen: map[string]bool{}, callers: map[intent.ID]string{}, batches: map[string]fate{}}
}

// embeddedBehindProxy starts a node whose store reaches its embedded server through a proxy.
func embeddedBehindProxy(r *rig.Rig, judge func(write) fate) *rig.Node {
	p := newProxy(r, judge)
	p.embedded = true
	r.OpenStore = func(cfg *config.Config, logger *slog.Logger) (*store.Conn, error) {
		conn, err := state.Connect(cfg, logger)
		if err != nil {
			return nil, err
		}
		conn.Conn.Close()
		if conn.Conn, err = nats.Connect("", nats.InProcessServer(inProcess{p, conn.Embedded})); err == nil {
			conn.JetStream, err = jetstream.NewWithAPIPrefix(conn.Conn, jetstream.DefaultAPIPrefix)
		}
		return conn, err
	}
	return r.Start()
}

type inProcess struct {
	*proxy
	server nats.InProcessConnProvider
}

func (p inProcess) InProcessConn() (net.Conn, error) {
	server, err := p.server.InProcessConn()
	if err != nil {
		return nil, err
	}
	client, own := net.Pipe()
	go p.serve(own, server)
	return client, nil
}

// behindProxy makes the nodes that start starts reach NATS through a proxy.
func behindProxy(r *rig.Rig, judge func(write) fate, start func()) *proxy {
	direct := r.NATSURL
	p := newProxy(r, judge)
	nc, err := nats.Connect(direct)
	rig.Must(r.T, err)
	r.T.Cleanup(nc.Close)
	p.diverted, err = nc.SubscribeSync(diverted)
	rig.Must(r.T, err)
	rig.Must(r.T, nc.Flush())

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(r.T, err)
	r.T.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", strings.TrimPrefix(direct, "nats://")); err == nil {
				go p.serve(client, server)
			} else {
				_ = client.Close()
			}
		}
	}()
	r.NATSURL = "nats://" + listener.Addr().String()
	start()
	r.NATSURL = direct
	return p
}

func (p *proxy) serve(client, server net.Conn) {
	defer func() { _, _ = client.Close(), server.Close() }()
	go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
	for from := bufio.NewReader(client); ; {
		operation, err := p.next(from)
		if err == nil && len(operation) > 0 {
			_, err = server.Write(operation)
		}
		if err != nil {
			return
		}
	}
}

// next reads one operation and returns what NATS gets in its place. A write is
// HPUB SUBJECT REPLY HEADER_BYTES ALL_BYTES, and then that many bytes and CRLF. Of a batch, only the last has a REPLY.
func (p *proxy) next(from *bufio.Reader) ([]byte, error) {
	line, err := from.ReadString('\n')
	if err != nil || !strings.HasPrefix(line, "PUB ") && !strings.HasPrefix(line, "HPUB ") {
		return []byte(line), err
	}
	fields := strings.Fields(line)
	size, _ := strconv.Atoi(fields[len(fields)-1])
	payload := make([]byte, size+len("\r\n"))
	if _, err := io.ReadFull(from, payload); err != nil {
		return nil, err
	}
	header, body, _ := bytes.Cut(payload, []byte("\r\n\r\n"))
	if fields[0] != "HPUB" || !bytes.Contains(header, []byte(nats.ExpectedLastSubjSeqHdr)) {
		return append([]byte(line), payload...), nil
	}
	fate, awaited := p.decide(fields[1], header, body), len(fields) == 5
	var useless []byte
	if awaited && p.embedded {
		time.Sleep(5 * time.Millisecond) // As behind a slow disk, the writes that come meanwhile make up batches.
		useless = []byte("PUB " + fields[2] + " 0\r\n\r\n")
	}
	switch {
	case fate == lost:
		return useless, nil
	case fate == unacknowledged && awaited:
		return slices.Concat([]byte(strings.Replace(line, fields[2], diverted, 1)), payload, useless), nil
	}
	return append([]byte(line), payload...), nil
}

func headerValue(header []byte, name string) string {
	_, value, _ := strings.Cut(string(header), name+":")
	value, _, _ = strings.Cut(value, "\r")
	return value
}

func (p *proxy) decide(subject string, header, body []byte) fate {
	p.mu.Lock()
	defer p.mu.Unlock()
	token := headerValue(header, "Nodgate-Write")
	w := write{kind: strings.Split(subject, ".")[1], repeated: p.seen[token], batch: headerValue(header, "Nats-Batch-Id")}
	p.seen[token] = true

	var record struct {
		Type  string        `json:"type"`
		About intent.About  `json:"about"`
		Spent *intent.Spend `json:"spent"`
	}
	body, _, _ = bytes.Cut(body, []byte("\n"))
	_ = json.Unmarshal(body, &record) // Some records are not JSON, and need only their subject.
	if id, ok := strings.CutPrefix(subject, "$KV.DECISIONS."); ok {
		if w.kind, w.caller = "approval", p.callers[intent.ID(id)]; record.Spent != nil {
			w.kind = "spend"
		}
	} else if record.Type != "" {
		w.kind, w.caller = record.Type, record.About.Caller
		p.callers[record.About.Intent] = w.caller
	} else if w.kind == "notes" && bytes.Contains(body, []byte(entry.CallStarted)) {
		w.kind = string(entry.CallStarted)
	}
	verdict := p.judge(w)
	if verdict != delivered && w.batch != "" {
		p.batches[w.batch] = verdict
	}
	return cmp.Or(p.batches[w.batch], verdict)
}

// awaitStored returns once NATS has stored a write whose acknowledgement was diverted.
func (p *proxy) awaitStored() {
	p.rig.T.Helper()
	ack, err := p.diverted.NextMsg(rig.Patience)
	rig.Must(p.rig.T, err)
	if bytes.Contains(ack.Data, []byte(`"error"`)) {
		p.rig.T.Fatalf("the write was not stored: %s", ack.Data)
	}
}

// stallAfter lets the first write of a kind be stored, and keeps its writer
// from learning so, or writing anything else, until lift is called.
func stallAfter(kind string) (judge func(write) fate, lift func()) {
	var stalled bool
	var lifted atomic.Bool
	return func(w write) fate {
		switch {
		case lifted.Load():
		case stalled:
			return lost
		case w.kind == kind:
			stalled = true
			return unacknowledged
		}
		return delivered
	}, func() { lifted.Store(true) }
}
