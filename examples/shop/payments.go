package shop

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"
)

type account struct {
	BalanceCents int64  `json:"balance_cents"`
	Currency     string `json:"currency"`
}

type payment struct {
	ID          string `json:"id"`
	Beneficiary string `json:"beneficiary"`
	AmountCents int64  `json:"amount_cents"`
	Currency    string `json:"currency"`
	InvoiceID   string `json:"invoice_id"`
}

const (
	accounts table[account] = "account/"
	payments table[payment] = "payment/"
)

func sendPayment(b books, r request) (answer, error) {
	var p payment
	wellFormed := json.Unmarshal(r.body, &p, json.RejectUnknownMembers(true)) == nil && p.ID == ""
	switch {
	case !wellFormed:
		return reject(http.StatusBadRequest, "Send a JSON object of beneficiary, amount_cents (an integer), currency and invoice_id."), nil
	case strings.TrimSpace(p.Beneficiary) == "" || strings.TrimSpace(p.InvoiceID) == "":
		return reject(http.StatusBadRequest, "beneficiary and invoice_id are required."), nil
	case p.AmountCents <= 0:
		return reject(http.StatusBadRequest, "amount_cents must be above 0."), nil
	}
	from, found, err := accounts.get(b, p.Currency)
	switch {
	case err != nil || !found:
		return reject(http.StatusBadRequest, "currency must be %s.", currency), err
	case p.AmountCents > from.BalanceCents:
		return reject(http.StatusConflict, "The balance does not cover this payment."), nil
	}

	number, err := b.bucket.NextSequence()
	if err != nil {
		return answer{}, err
	}
	p.ID = fmt.Sprintf("P-%d", number)
	from.BalanceCents -= p.AmountCents
	if err := accounts.put(b, p.Currency, from); err != nil {
		return answer{}, err
	}
	if err := payments.put(b, idKey(p.ID), p); err != nil {
		return answer{}, err
	}
	return reply(http.StatusCreated, p)
}

func listPayments(b books, _ request) (answer, error) {
	var list struct {
		Payments []payment `json:"payments"`
	}
	for p, err := range payments.from(b, "") {
		if err != nil {
			return answer{}, err
		}
		list.Payments = append(list.Payments, p)
	}
	return reply(http.StatusOK, list)
}

func getAccount(b books, _ request) (answer, error) {
	current, _, err := accounts.get(b, currency)
	if err != nil {
		return answer{}, err
	}
	return reply(http.StatusOK, current)
}
