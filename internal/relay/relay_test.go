package relay_test

import (
	"crypto/ed25519"
	"reflect"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/nodgate/nodgate/internal/relay"
)

// One process encodes nothing, so a field that JSON drops or refuses would otherwise show only in a cluster.
func TestEveryFieldArrivesOverNATSAsWithinAProcess(t *testing.T) {
	nc := connect(t)
	public, private, _ := ed25519.GenerateKey(nil)
	asking := relay.ToApprover(nc, func() ed25519.PublicKey { return public })
	local := asking.Local()
	for name, links := range map[string]ends{
		"NATS":  {asking, relay.AsApprover(nc, func() []ed25519.PrivateKey { return []ed25519.PrivateKey{private} })},
		"local": {local, local},
	} {
		t.Run(name, func(t *testing.T) {
			arrivesWhole(t, links, relay.Ungated)
			arrivesWhole(t, links, relay.Preview)
			arrivesWhole(t, links, relay.Read)
			arrivesWhole(t, links, relay.Amend)
			arrivesWhole(t, links, relay.Arrive)
			arrivesWhole(t, links, relay.Accounts)
			arrivesWhole(t, links, relay.Lend)
			arrivesWhole(t, links, relay.Unattended)
			arrivesWhole(t, links, relay.Disclose)
		})
	}
}

type ends struct{ asking, serving relay.Link }

func arrivesWhole[Request, Reply any](t *testing.T, links ends, route relay.Route[Request, Reply]) {
	t.Helper()
	requests := make(chan Request, 1)
	stop, err := route.Serve(links.serving, func(request Request) Reply {
		requests <- request
		return filled[Reply]()
	})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	_, ctx, cancel := relay.Window(t.Context(), 10*time.Second)
	defer cancel()
	reply, err := route.Ask(ctx, links.asking, filled[Request]())
	if err != nil {
		t.Fatalf("%s: %v", route, err)
	}
	if diff := cmp.Diff(filled[Request](), <-requests) + cmp.Diff(filled[Reply](), reply); diff != "" {
		t.Errorf("%s (-sent +arrived):\n%s", route, diff)
	}
}

// filled returns a value in which no field is zero.
func filled[T any]() (value T) {
	fill(reflect.ValueOf(&value).Elem())
	return value
}

func fill(v reflect.Value) {
	part := func(of reflect.Type) reflect.Value {
		made := reflect.New(of).Elem()
		fill(made)
		return made
	}
	switch kind := v.Kind(); {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1_800_000_000, 1)))
	case v.Type() == reflect.TypeFor[jsontext.Value]():
		v.SetBytes([]byte(`{"a":1}`))
	case kind == reflect.String:
		v.SetString("text")
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(part(v.Type().Elem()).Addr())
	case kind == reflect.Slice:
		v.Set(reflect.Append(v, part(v.Type().Elem())))
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(part(v.Type().Key()), part(v.Type().Elem()))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	default:
		v.Set(reflect.ValueOf(1).Convert(v.Type()))
	}
}

func connect(t *testing.T) *nats.Conn {
	t.Helper()
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, NoLog: true})
	if err != nil {
		t.Fatal(err)
	}
	s.Start()
	t.Cleanup(s.Shutdown)
	nc, err := nats.Connect("", nats.InProcessServer(s))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(nc.Close)
	return nc
}
