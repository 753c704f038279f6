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
	route(s, e, event.List, a.Entries)
	route(s, e, event.Explain, a.Explain)
	route(s, e, event.Export, a.Export)
	route(s, e, event.Receipt, a.Receipt)
	route(s, e, event.Checkpoint, a.Checkpoint)
	route(s, e, event.Health, a.Health)
}
