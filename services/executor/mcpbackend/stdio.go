package mcpbackend

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/nodgate/nodgate/internal/endpoint"
)

const (
	// exitGrace is how long a program has to end by itself once its input is closed.
	exitGrace      = 500 * time.Millisecond
	lastWordsBytes = 1 << 10
	// shortestSecret keeps a setting such as DEBUG=1 from being masked wherever it appears.
	shortestSecret = 8
)

// proxyVariables come in both cases, since programs differ in which they read.
var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}

// A command is the stdio transport. Unlike the SDK's, it reads past noise, and ends the program's children too.
type command struct {
	server endpoint.MCPBackend

	mu     sync.Mutex
	stderr []byte
}

// Write keeps the end of standard error.
func (c *command) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stderr = append(c.stderr, data...)
	c.stderr = c.stderr[max(0, len(c.stderr)-16*lastWordsBytes):]
	return len(data), nil
}

// lastWords tells the operator why a program did not start.
func (c *command) lastWords() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	words := strings.TrimSpace(c.masker().Replace(string(c.stderr)))
	if words == "" {
		return ""
	}
	return "; it wrote: " + strings.ToValidUTF8(words[max(0, len(words)-lastWordsBytes):], "")
}

// masker replaces what the program was given with where it came from, since programs quote what they reject.
func (c *command) masker() *strings.Replacer {
	masks := map[string]string{}
	for i, argument := range c.server.Command[1:] {
		// An argument can come from a variable too, whole or as the value in --key=VALUE.
		for _, part := range append(strings.FieldsFunc(argument, func(r rune) bool { return r == '=' || r == ' ' }), argument) {
			if len(part) >= shortestSecret && part[0] != '-' && !filepath.IsAbs(part) {
				masks[part] = fmt.Sprintf("[argument %d]", i+1)
			}
		}
	}
	for name, secret := range c.server.Env {
		parts := secret.Parts()
		if len(secret.Template()) >= shortestSecret {
			parts = append(parts, secret.Template())
		}
		for _, part := range parts {
			masks[part] = "[" + name + "]"
		}
	}
	for _, name := range proxyVariables {
		if before, _, found := strings.Cut(os.Getenv(name), "@"); found {
			masks[before[strings.LastIndex(before, "/")+1:]+"@"] = "[" + name + "]@"
		}
	}
	var pairs []string
	// The longest go first, or one that begins another would leave the rest of that.
	for _, text := range slices.SortedFunc(maps.Keys(masks), func(a, b string) int { return len(b) - len(a) }) {
		pairs = append(pairs, text, masks[text])
	}
	return strings.NewReplacer(pairs...)
}

func (c *command) environment() ([]string, error) {
	env := []string{} // Nil would pass on all of ours.
	for _, name := range slices.Concat(inherited, proxyVariables) {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for name, secret := range c.server.Env {
		value, err := secret.Reveal()
		if err != nil {
			return nil, err
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}

func (c *command) Connect(context.Context) (sdk.Connection, error) {
	env, err := c.environment()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(c.server.Command[0], c.server.Command[1:]...) //nolint:gosec,noctx // The operator names it, and it outlives the context.
	// The pipe is not the command's, which would close it on exit with answers still unread.
	stdout, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = output.Close() }()
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = env, c.server.Dir, output, c, exitGrace
	ownGroup(cmd)
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	p := &process{cmd: cmd, stdin: stdin, stdout: stdout, lines: bufio.NewScanner(stdout), turn: make(chan struct{}, 1), exited: make(chan struct{})}
	p.lines.Buffer(nil, maxMessageBytes)
	go func() {
		_ = cmd.Wait() // How it ended changes nothing.
		killGroup(cmd.Process)
		close(p.exited)
	}()
	return p, nil
}

// A process is a running command, as a connection.
type process struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout io.Closer
	lines  *bufio.Scanner
	// turn is held while a message is written.
	turn   chan struct{}
	exited chan struct{}
}

func (p *process) SessionID() string { return "" }

func (p *process) Read(context.Context) (jsonrpc.Message, error) {
	for p.lines.Scan() {
		if msg, err := jsonrpc.DecodeMessage([]byte(p.lines.Text())); err == nil {
			return msg, nil
		}
	}
	return nil, cmp.Or(p.lines.Err(), io.EOF)
}

func (p *process) Write(ctx context.Context, msg jsonrpc.Message) error {
	data, err := jsonrpc.EncodeMessage(msg)
	if err != nil {
		return err
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// A program that does not read would block this for ever, and half a message spoils the stream.
	defer context.AfterFunc(ctx, func() { _ = p.stdin.Close() })()
	n, err := p.stdin.Write(append(data, '\n'))
	exchangeOf(ctx).sent.Store(n > 0)
	return err
}

func (p *process) Close() error {
	_ = p.stdin.Close() // It may be closed already, as may stdout.
	select {
	case <-p.exited:
	case <-time.After(exitGrace):
		killGroup(p.cmd.Process)
		<-p.exited
	}
	_ = p.stdout.Close()
	return nil
}
