package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nodgate/nodgate/internal/audit/proof"
)

// verify does what nodgate audit export and verify do, and then again with one word changed.
func (s *story) verify(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key, err := s.as(auditor).AuditKey(ctx)
	if err != nil {
		return err
	}
	keys, err := proof.ParseKeys(key)
	if err != nil {
		return err
	}
	var file bytes.Buffer
	if err := s.as(auditor).AuditExport(ctx, "", &file); err != nil {
		return err
	}
	edited := bytes.Replace(file.Bytes(), []byte(`"subject":"`+agent.Subject), []byte(`"subject":"nobody`), 1)
	export, err := keys.VerifyExport(&file, nil)
	if err != nil {
		return fmt.Errorf("the audit log does not verify: %w", err)
	}
	_, found := keys.VerifyExport(bytes.NewReader(edited), nil)
	if found == nil {
		return errors.New("an edited export verifies")
	}
	_, err = fmt.Fprintf(s.Out, "%sAn export verifies offline: %d entries under a signed checkpoint.\n%sA copy with one name changed does not: %v.\n",
		indent, export.Size, indent, found)
	return err
}
