package cli

import (
	"cmp"
	"context"

	"github.com/nodgate/nodgate/internal/api/client"
)

const defaultListen = "127.0.0.1:8080"

// remote is the flags of every command that talks to a gateway.
type remote struct {
	URL   string `env:"NODGATE_URL" placeholder:"URL" help:"The gateway's address; http://${listen} by default. Beyond loopback it must be https. Redirects are not followed."`
	Token string `env:"NODGATE_TOKEN" placeholder:"TOKEN" help:"The bearer token. Prefer the variable, since other users can see a flag."`
	format
}

// withGate is remote for a command whose Run takes a client.
type withGate struct{ remote }

func (w withGate) supply(run func(...any) error) error {
	return w.withClient(func(gate *client.Client) error { return run(gate) })
}

// withClient runs do with a client of the gateway. That of a personal one asks for the passphrase when a request first needs it.
func (r remote) withClient(do func(*client.Client) error) (err error) {
	if home, ok := personalHome("", r.URL+r.Token); ok {
		return asPerson(home, do)
	}
	if r.Token == "" {
		if r.Token, err = (gatewayFlag{r.URL}).savedToken(); err != nil {
			return err
		}
	}
	return r.connect(do)
}

func (r remote) connect(do func(*client.Client) error) error {
	gate, err := client.New(cmp.Or(r.URL, "http://"+defaultListen), r.Token)
	if err != nil {
		return err
	}
	defer gate.Close()
	return do(gate)
}

// withAgent runs do with an MCP session as well. It never uses a person's sign-in, which could decide.
func (r remote) withAgent(ctx context.Context, do func(*client.Client, *client.Agent) error) error {
	r, err := r.orPersonal(true)
	if err != nil {
		return err
	}
	return r.connect(func(gate *client.Client) error {
		agent, err := gate.Agent(ctx, version())
		if err != nil {
			return err
		}
		defer agent.Close()
		return do(gate, agent)
	})
}
