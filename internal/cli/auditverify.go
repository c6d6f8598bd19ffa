package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/nodgate/nodgate/internal/audit/entry"
	"github.com/nodgate/nodgate/internal/audit/proof"
	"github.com/nodgate/nodgate/internal/inert"
	"github.com/nodgate/nodgate/internal/intent"
)

type auditVerifyCmd struct {
	File      string  `arg:"" help:"An export or a receipt; - for standard input."`
	Key       string  `required:"" help:"The log's verifier keys, as text or a file."`
	Since     *string `placeholder:"FILE" help:"An earlier checkpoint, checkpoint file or export that the log must have grown from."`
	Arguments *string `placeholder:"JSON" help:"Arguments to confirm against a receipt, as JSON or a file."`
	format
}

func (c *auditVerifyCmd) Run(con *console) error {
	keys, err := readKeys(c.Key)
	if err != nil {
		return err
	}
	in := con.in
	if c.File != "-" {
		file, err := os.Open(c.File)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		in = bufio.NewReader(file)
	}
	start, _ := in.Peek(256) // An error comes again with the next read.
	if proof.IsReceipt(start) {
		return c.receipt(con, keys, in)
	}
	return c.export(con, keys, in)
}

func readKeys(key string) (proof.Keys, error) {
	if keys, err := proof.ParseKeys(key); err == nil {
		return keys, nil
	}
	text, err := readFile(key)
	if err != nil {
		return nil, errors.New("--key is neither a verifier key nor a file that can be read; get the key with nodgate audit key")
	}
	keys, err := proof.ParseKeys(string(text))
	if err != nil {
		return nil, fmt.Errorf("--key %s: %w; save one with nodgate audit key", key, err)
	}
	return keys, nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, proof.MaxReceipt))
}

func (c *auditVerifyCmd) export(con *console, keys proof.Keys, in io.Reader) error {
	if c.Arguments != nil {
		return fmt.Errorf("--arguments needs a receipt, and %s is not one; make one with nodgate audit receipt", c.File)
	}
	var since []proof.Checkpoint
	if c.Since != nil {
		file, err := os.Open(*c.Since)
		if err == nil {
			defer func() { _ = file.Close() }()
			since, err = keys.ReadCheckpoints(file)
		}
		if err != nil {
			return fmt.Errorf("--since %s: %w", *c.Since, err)
		}
	}
	export, err := keys.VerifyExport(in, since)
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	if c.JSON {
		return sayJSON(con, export)
	}
	con.say("Verified %s of %s for tenant %s; %d of other tenants are hashes only.",
		english.Plural(int(export.Size), "entry", "entries"), inert.Text(export.Origin), inert.Text(export.Tenant), export.Hidden)
	if c.Since != nil {
		con.say("The log grew from %s.", english.Plural(len(since), "earlier checkpoint", ""))
	}
	return nil
}

func (c *auditVerifyCmd) receipt(con *console, keys proof.Keys, in io.Reader) error {
	if c.Since != nil {
		return fmt.Errorf("--since needs an export, and %s is a receipt", c.File)
	}
	text, err := io.ReadAll(io.LimitReader(in, proof.MaxReceipt))
	if err != nil {
		return err
	}
	receipt, err := proof.ParseReceipt(text)
	var entries []entry.Entry
	if err == nil {
		entries, err = keys.VerifyReceipt(receipt)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", c.File, err)
	}
	last := entries[len(entries)-1]
	if c.Arguments != nil {
		arguments := []byte(*c.Arguments)
		if !strings.HasPrefix(strings.TrimSpace(*c.Arguments), "{") {
			if arguments, err = readFile(*c.Arguments); err != nil {
				return fmt.Errorf("--arguments is neither a JSON object nor a file: %w", err)
			}
		}
		if err := receipt.Confirm(last.Digest, arguments); err != nil {
			return err
		}
	}
	if c.JSON {
		return sayJSON(con, struct {
			Intent    intent.ID     `json:"intent"`
			Status    intent.Status `json:"status"`
			Confirmed bool          `json:"arguments_confirmed"`
			Entries   []entry.Entry `json:"entries"`
		}{receipt.Intent, last.Status, c.Arguments != nil, entries})
	}
	con.say("Verified the receipt of %s. Its status was %s.", inert.Text(string(receipt.Intent)), inert.Text(string(last.Status)))
	if last.Status == intent.Permitted {
		con.say("That was permission, not execution: nodgate sent nothing, and an exit code is only what the caller reported.")
	}
	if last.Successor != "" {
		con.say("An approver changed the call, so it never ran. The changed call has a receipt of its own: %s.", inert.Text(string(last.Successor)))
	}
	if c.Arguments != nil {
		con.say("The arguments are this call's.")
	}
	if receipt.Evidence != nil {
		con.say("The evidence in it matches the entries.")
	}
	return entryWriter(con, false)(entries)
}
