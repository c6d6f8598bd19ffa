package entry

import "github.com/nodgate/nodgate/internal/control"

// FromControl returns the entry for a directive.
func FromControl(e *control.Event) Entry {
	entry := Entry{ID: IDAt(e.Seq), Time: e.At.UTC(), Tenant: e.By.Tenant, Subject: e.By.Subject, Client: e.By.Client}
	halt := func(event string, h *control.Halt) {
		entry.Event, entry.Object, entry.Tool, entry.Caller = event, h.ID, h.Tool, h.Subject
	}
	grant := func(event string, g *control.Grant) {
		entry.Event, entry.Object, entry.Tool, entry.Caller, entry.Intent = event, g.ID, g.Tool, g.Subject, g.UsedBy
	}
	allowance := func(event string, a *control.Allowance) {
		entry.Event, entry.Object, entry.Tool, entry.Caller = event, a.ID, a.Tool, a.Subject
	}
	switch {
	case e.Allow != nil:
		allowance("allowed", e.Allow)
	case e.Disallow != nil:
		allowance("disallowed", e.Disallow)
	case e.Halt != nil:
		halt("halted", e.Halt)
	case e.Restore != nil:
		entry.Event, entry.Object, entry.Digest = "store_restored", control.RestoreHalt, e.Restore.Checksum
	case e.Rotation != nil:
		entry.Event, entry.Replaced, entry.Fingerprint = "key_replaced", e.Rotation.Key, e.Rotation.Fingerprint
		if e.Rotation.Compromised {
			entry.Cause = "compromised"
		} else if e.Rotation.Lost {
			entry.Cause = "lost"
		}
	case e.Resume != nil:
		halt("resumed", e.Resume)
	case e.Acceptance != nil:
		entry.Event, entry.Tool, entry.Policy = "tool_accepted", e.Acceptance.Key(), e.Acceptance.Hash
	case e.Revocation != nil:
		entry.Event, entry.Caller = "revoked", e.Revocation.Subject
	case e.Link != nil:
		entry.Event, entry.Object, entry.Channel = "linked", e.Link.ID, e.Link.Account.Channel
	case e.Unlink != nil:
		entry.Event, entry.Object = "unlinked", e.Unlink.ID
	case e.Disconnect != nil:
		entry.Event, entry.Object = "client_disconnected", e.Disconnect.Grant
	case e.Passkey != nil:
		entry.Event, entry.Object, entry.Caller = "passkey_enrolled", e.Passkey.ID, e.Passkey.VouchedBy
	case e.PasskeyRemoval != nil:
		entry.Event, entry.Object = "passkey_removed", e.PasskeyRemoval.ID
	case e.Grant != nil:
		grant("granted", e.Grant)
	case e.GrantUse != nil:
		grant("grant_used", e.GrantUse)
	default:
		entry.Event = "unknown_directive" // A later version wrote it.
	}
	return entry
}
