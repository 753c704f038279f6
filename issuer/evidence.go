package issuer

import (
	"github.com/labstack/echo/v4"

	"github.com/mandat/mandat/internal/wire/event"
)

// maxShipments bounds the memory that batches under way can take.
const maxShipments = 64

func (s *Server) evidenceRoutes(e *echo.Echo) {
	a := s.authority
	s.meters.serve(e)
	// A replayed batch is dropped by its id.
	gated(s, e, newGate(maxShipments), event.Ship, a.Ship)
	route(s, e, event.List, s.reports.Entries)
	route(s, e, event.Explain, s.reports.Explain)
	route(s, e, event.Export, s.reports.Export)
	route(s, e, event.Receipt, s.reports.Receipt)
	route(s, e, event.Checkpoint, s.reports.Checkpoint)
	route(s, e, event.Health, s.reports.Health)
}
