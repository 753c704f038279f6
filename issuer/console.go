package issuer

import (
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/wire/api"
)

func (s *Server) consoleRoutes(e *echo.Echo) {
	route(s, e, api.SignIn, s.console.Link)
	e.Any(api.ConsolePath, echo.WrapHandler(s.console))
	e.Any(api.ConsolePath+"/*", echo.WrapHandler(s.console))
}
