package httpapi

import "github.com/nodgate/nodgate/internal/api/web"

func (h handlers) routeReplay(web.Router) {}
