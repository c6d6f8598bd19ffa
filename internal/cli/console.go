package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/term"

	"github.com/nodgate/nodgate/internal/inert"
)

// A console is a command's streams: results go to out, and everything else to err.
type console struct {
	in  *bufio.Reader
	out *output
	err io.Writer

	inTerminal, outTerminal, errTerminal bool
}

func newConsole(stdin io.Reader, stdout, stderr io.Writer) *console {
	return &console{
		in: bufio.NewReader(stdin), out: &output{to: stdout}, err: stderr,
		inTerminal: isTerminal(stdin), outTerminal: isTerminal(stdout), errTerminal: isTerminal(stderr),
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// An output remembers its first failure, so that a full disk fails the command.
type output struct {
	to  io.Writer
	err error
}

func (o *output) Write(data []byte) (n int, err error) {
	if o.err == nil {
		n, o.err = o.to.Write(data)
	}
	return n, o.err
}

// say writes a line of the result. What came from elsewhere must be inert already.
func (c *console) say(format string, args ...any) { fmt.Fprintf(c.out, format+"\n", args...) }

// note is say for what is not the result.
func (c *console) note(format string, args ...any) { fmt.Fprintf(c.err, format+"\n", args...) }

// print writes whole lines of the result, which are inert already.
func (c *console) print(lines string) error {
	_, err := io.WriteString(c.out, lines)
	return err
}

// format is the flag of the commands whose result a program can read.
type format struct {
	JSON bool `help:"Write JSON to standard output. Errors remain text, on standard error."`
}

// answer writes a command's result: value for programs, or for people the words, ending their last line.
func (f format) answer(con *console, value any, words string, args ...any) error {
	if f.JSON {
		return sayJSON(con, value)
	}
	return con.print(strings.TrimSuffix(fmt.Sprintf(words, args...), "\n") + "\n")
}

func sayJSON[T any](c *console, value T) error { return sayAs(c, inert.JSON, value) }

func sayAs[T any](c *console, layout func(jsontext.Value) string, value T) error {
	encoded, err := json.Marshal(value, json.Deterministic(true))
	if err != nil {
		return err
	}
	return c.print(layout(encoded) + "\n")
}

// confirm asks a question to which anything but yes is no. At the end of input it returns unanswered.
func (c *console) confirm(ctx context.Context, question string, unanswered error) (bool, error) {
	fmt.Fprintf(c.err, "%s [y/N] ", question)
	line, err := interruptibly(ctx, func() ([]byte, error) { return c.in.ReadSlice('\n') })
	if err != nil || !c.inTerminal {
		c.note("") // No terminal has echoed a line's end.
	}
	if len(line) == 0 && errors.Is(err, io.EOF) {
		return false, unanswered
	} else if len(line) == 0 {
		return false, err
	}
	answer := strings.ToLower(strings.TrimSpace(strings.TrimPrefix(string(line), "\ufeff")))
	return answer == "y" || answer == "yes", nil
}

// require is confirm for a command that fails without a yes.
func (c *console) require(ctx context.Context, question string, unanswered, declined error) error {
	yes, err := c.confirm(ctx, question, unanswered)
	if err == nil && !yes {
		return declined
	}
	return err
}

// interruptibly abandons a read that has no other way to be cancelled.
func interruptibly(ctx context.Context, read func() ([]byte, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
