package shop

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type status string

const (
	open      status = "open"
	shipped   status = "shipped"
	cancelled status = "cancelled"
)

type order struct {
	ID         string `json:"id"`
	Status     status `json:"status"`
	Region     string `json:"region"`
	TotalCents int64  `json:"total_cents"`
	Currency   string `json:"currency"`
	Version    int    `json:"version"`
}

const orders table[order] = "order/"

func (o order) etag() string { return fmt.Sprintf(`"%d"`, o.Version) }

func (o order) reply() (answer, error) {
	result, err := reply(http.StatusOK, o)
	result.ETag = o.etag()
	return result, err
}

// matches evaluates an If-Match header, which may be empty.
func (o order) matches(condition string) bool {
	for tag := range strings.SplitSeq(cmp.Or(condition, "*"), ",") {
		if tag = strings.TrimSpace(tag); tag == "*" || tag == o.etag() {
			return true
		}
	}
	return false
}

func findOrder(b books, id string) (order, bool, error) {
	o, found, err := orders.get(b, idKey(id))
	return o, found && o.ID == id, err
}

var noSuchOrder = reject(http.StatusNotFound, "There is no such order.")

func getOrder(b books, r request) (answer, error) {
	o, found, err := findOrder(b, r.PathValue("id"))
	if err != nil || !found {
		return noSuchOrder, err
	}
	return o.reply()
}

func moveOrderTo(next status) handler {
	return func(b books, r request) (answer, error) {
		o, found, err := findOrder(b, r.PathValue("id"))
		switch {
		case err != nil || !found:
			return noSuchOrder, err
		case !o.matches(strings.Join(r.Header.Values("If-Match"), ",")):
			return reject(http.StatusPreconditionFailed, "Order %s has changed since it was read.", o.ID), nil
		case o.Status != open:
			return reject(http.StatusConflict, "Order %s is already %s.", o.ID, o.Status), nil
		}
		o.Status = next
		o.Version++
		if err := orders.put(b, idKey(o.ID), o); err != nil {
			return answer{}, err
		}
		return o.reply()
	}
}

const maxPageSize = 100

func listOrders(b books, r request) (answer, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "10"))
	if valid := err == nil && limit >= 1 && limit <= maxPageSize; !valid {
		return reject(http.StatusBadRequest, "limit must be from 1 to %d.", maxPageSize), nil
	}
	wanted := status(query.Get("status"))
	if !slices.Contains([]status{"", open, shipped, cancelled}, wanted) {
		return reject(http.StatusBadRequest, "status must be open, shipped or cancelled."), nil
	}
	cursor := query.Get("cursor")
	if _, found, err := findOrder(b, cursor); err != nil || cursor != "" && !found {
		return reject(http.StatusBadRequest, "cursor must be the next of an earlier page."), err
	}

	var page struct {
		Orders []order `json:"orders"`
		Next   string  `json:"next,omitempty"`
	}
	for o, err := range orders.from(b, idKey(cursor)) {
		if err != nil {
			return answer{}, err
		}
		if wanted != "" && o.Status != wanted {
			continue
		}
		if len(page.Orders) == limit {
			page.Next = o.ID
			break
		}
		page.Orders = append(page.Orders, o)
	}
	return reply(http.StatusOK, page)
}

// salesReport sums a region's orders that are not cancelled. It names none of them.
func salesReport(b books, r request) (answer, error) {
	report := struct {
		Region     string `json:"region"`
		Orders     int    `json:"orders"`
		TotalCents int64  `json:"total_cents"`
		Currency   string `json:"currency"`
	}{Region: r.URL.Query().Get("region"), Currency: currency}
	if !slices.Contains(regions, report.Region) {
		return reject(http.StatusBadRequest, "region must be one of %s.", strings.Join(regions, ", ")), nil
	}
	for o, err := range orders.from(b, "") {
		if err != nil {
			return answer{}, err
		}
		if o.Region == report.Region && o.Status != cancelled {
			report.Orders++
			report.TotalCents += o.TotalCents
		}
	}
	return reply(http.StatusOK, report)
}
