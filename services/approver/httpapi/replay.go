package httpapi

import (
	"cmp"
	"net/http"
	"strconv"
	"time"

	"github.com/nodgate/nodgate/internal/api"
	"github.com/nodgate/nodgate/internal/intent"
)

func (h handlers) storedCalls(r *http.Request, by intent.Principal) (api.StoredCalls, error) {
	params := r.URL.Query()
	var period [2]time.Time
	for i, name := range []string{"from", "until"} {
		if text := params.Get(name); text != "" && period[i].UnmarshalText([]byte(text)) != nil {
			return api.StoredCalls{}, intent.Refuse(intent.CodeInvalid, "%q must be a time such as 2026-03-01T09:00:00Z.", name)
		}
	}
	cursor, err := strconv.ParseUint(cmp.Or(params.Get("cursor"), "0"), 10, 63)
	if err != nil {
		return api.StoredCalls{}, intent.Refuse(intent.CodeInvalid, "The cursor is not one that this route returned.")
	}
	return h.approver.StoredCalls(r.Context(), by, period[0], period[1], cursor)
}
