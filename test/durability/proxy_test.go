//go:build unix

package durability_test

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/intent"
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
	// kind is an event's type, approval or spend, or else the second token of the subject.
	kind string
	// caller is empty unless the write belongs to an intent.
	caller string
	// repeated is set if the same write has been attempted before.
	repeated bool
}

// diverted is where the acknowledgements go that their writers never get.
const diverted = "test.diverted"

// A proxy stands between gateways and NATS.
type proxy struct {
	// judge is called for one write at a time.
	judge    func(write) fate
	diverted *nats.Subscription
	rig      *rig.Rig

	mu      sync.Mutex
	seen    map[string]bool
	callers map[intent.ID]string
}

// behindProxy makes the nodes that start starts reach NATS through a proxy.
func behindProxy(r *rig.Rig, judge func(write) fate, start func()) *proxy {
	direct := r.NATSURL
	p := &proxy{judge: judge, rig: r, seen: map[string]bool{}, callers: map[intent.ID]string{}}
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
			go p.serve(client, strings.TrimPrefix(direct, "nats://"))
		}
	}()
	r.NATSURL = "nats://" + listener.Addr().String()
	start()
	r.NATSURL = direct
	return p
}

func (p *proxy) serve(client net.Conn, address string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()
	go func() { _, _ = io.Copy(client, server); _ = client.Close() }()
	for from := bufio.NewReader(client); ; {
		operation, err := p.next(from)
		if err == nil {
			_, err = server.Write(operation)
		}
		if err != nil {
			return
		}
	}
}

// next reads one operation and returns what NATS gets in its place. A write is
// HPUB SUBJECT REPLY HEADER_BYTES ALL_BYTES, and then that many bytes and CRLF.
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
	if fields[0] == "HPUB" && bytes.Contains(header, []byte(nats.ExpectedLastSubjSeqHdr)) {
		switch p.decide(fields[1], header, body) {
		case lost:
			return nil, nil
		case unacknowledged:
			line = strings.Replace(line, fields[2], diverted, 1)
		case delivered:
		}
	}
	return append([]byte(line), payload...), nil
}

func (p *proxy) decide(subject string, header, body []byte) fate {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, token, _ := strings.Cut(string(header), "Nodgate-Write:")
	token, _, _ = strings.Cut(token, "\r")
	w := write{kind: strings.Split(subject, ".")[1], repeated: p.seen[token]}
	p.seen[token] = true

	var record struct {
		Type  string        `json:"type"`
		About intent.About  `json:"about"`
		Spent *intent.Spend `json:"spent"`
	}
	_ = json.Unmarshal(body, &record) // Some records are not JSON, and need only their subject.
	if id, ok := strings.CutPrefix(subject, "$KV.DECISIONS."); ok {
		if w.kind, w.caller = "approval", p.callers[intent.ID(id)]; record.Spent != nil {
			w.kind = "spend"
		}
	} else if record.Type != "" {
		w.kind, w.caller = record.Type, record.About.Caller
		p.callers[record.About.Intent] = w.caller
	}
	return p.judge(w)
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
