package shop

import "fmt"

const (
	currency            = "EUR"
	sampleOrders        = 25
	openingBalanceCents = 100_000_000
)

var regions = []string{"amer", "apac", "emea"}

func seed(b books) error {
	for n := 1; n <= sampleOrders; n++ {
		o := order{
			ID:         fmt.Sprintf("A-%d", n),
			Status:     open,
			Region:     regions[n%len(regions)],
			TotalCents: int64(1800 + 600*n),
			Currency:   currency,
			Version:    1,
		}
		switch n {
		case 3, 4, 6, 8, 11, 13:
			o.Status = shipped
		case 5, 12:
			o.Status = cancelled
		}
		if err := orders.put(b, idKey(o.ID), o); err != nil {
			return err
		}
	}
	return accounts.put(b, currency, account{BalanceCents: openingBalanceCents, Currency: currency})
}
