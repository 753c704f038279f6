package issuer

import (
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/wire/api"
)

func (s *Server) operationRoutes(e *echo.Echo) {
	a := s.authority
	route(s, e, api.Apply, a.Apply)
	route(s, e, api.Rekey, a.Rekey)
	route(s, e, api.Remove, a.Remove)
	route(s, e, api.Keys, s.reports.Keys)
	route(s, e, api.Rotate, a.Rotate)
}
