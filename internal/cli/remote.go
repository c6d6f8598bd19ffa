package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/nodgate/nodgate/internal/api/client"
	"github.com/nodgate/nodgate/internal/cli/login"
	"github.com/nodgate/nodgate/internal/cli/personal"
)

const defaultListen = "127.0.0.1:8080"

type gatewayFlag struct {
	URL string `env:"NODGATE_URL" placeholder:"URL" help:"The gateway's address; http://${listen} by default. Beyond loopback it must be https. Redirects are not followed."`
}

func (g gatewayFlag) address() string { return cmp.Or(g.URL, "http://"+defaultListen) }

// remote is the flags of every command that talks to a gateway.
type remote struct {
	gatewayFlag
	Token string `env:"NODGATE_TOKEN" placeholder:"TOKEN" help:"The bearer token. Prefer the variable, since other users can see a flag."`
	format
}

func (r remote) personalHome() (personal.Home, bool) { return personalHome("", r.URL+r.Token) }

// ProvideClient returns a person's client. That of a personal gateway asks for the passphrase when a request first needs it.
func (r remote) ProvideClient(ctx context.Context) (*client.Client, error) {
	if home, ok := r.personalHome(); ok {
		return asPerson(ctx, home)
	}
	address, err := client.Address(r.address())
	if err == nil && r.Token == "" {
		r.Token, err = login.Token(ctx, address)
	}
	if err != nil {
		return nil, err
	}
	return client.New(address, r.Token)
}

// ProvideAgent returns an MCP session. It never uses a person's sign-in, which could decide.
func (r remote) ProvideAgent(ctx context.Context) (*client.Agent, error) {
	gate, err := agentFlags{gatewayFlag: r.gatewayFlag, Token: r.Token}.connect(ctx)
	if err != nil {
		return nil, err
	}
	return gate.Agent(ctx, version())
}

// agentFlags say where an agent finds the gateway and its token.
type agentFlags struct {
	gatewayFlag
	Token     string `env:"NODGATE_TOKEN" placeholder:"TOKEN" help:"The agent's bearer token. Prefer the variable, since other users can see a flag."`
	TokenFile string `placeholder:"FILE" help:"A file with the agent's token, which is read for every message, so another program can renew it."`
	Home      string `placeholder:"DIR" help:"Use the personal gateway in this directory, whatever the variables say."`
}

func (a agentFlags) personalHome() (personal.Home, bool) {
	return personalHome(a.Home, a.URL+a.Token+a.TokenFile)
}

func (a agentFlags) credentials(ctx context.Context) (url, token string, err error) {
	if home, ok := a.personalHome(); ok {
		return home.AgentOnDemand(ctx)
	}
	if a.TokenFile == "" {
		return a.address(), a.Token, nil
	}
	data, err := os.ReadFile(a.TokenFile)
	return a.address(), string(data), err
}

func (a agentFlags) connect(ctx context.Context) (*client.Client, error) {
	url, token, err := a.credentials(ctx)
	if err != nil {
		return nil, err
	}
	gate, err := client.New(url, token)
	if err != nil {
		return nil, err
	}
	if _, own := a.personalHome(); own {
		gate.Claim("", a.project()) // Its servers run in the caller's project.
	} else if a.TokenFile != "" {
		gate.Renew(a.TokenFile)
	}
	return gate, nil
}

// project is the working directory, unless that holds the personal gateway itself.
func (a agentFlags) project() string {
	dir, _ := os.Getwd() // Without one, there is no project.
	if home, ok := a.personalHome(); ok && !home.IsProject(dir) {
		return ""
	}
	return dir
}
