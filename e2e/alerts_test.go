package e2e

import (
	"io"
	"net/http"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
)

func TestTheAlertsSeriesExistBeforeTheirFirstEvent(t *testing.T) {
	t.Parallel()
	scrape := func(url string) string { return string(sure(io.ReadAll(sure(http.Get(url + "/metrics")).Body))) }
	a, metrics := e2etest.Serve(t), testenv.FreeAddr(t)
	a.Gateway("files", "--http", idleUpstream(t), "--metrics", metrics)
	wantText(t, scrape("http://"+metrics),
		`mandat_verifier_decisions_total{reason="unavailable",verdict="denied",verifier="files"} 0`,
		`mandat_verifier_ready{verifier="files"} 1`, `mandat_verifier_spool_bytes{verifier="files"} 0`)

	a.Run("audit", "export") // so that no event is left for the next process to count
	a.Kill()
	a.Start()
	wantText(t, scrape(a.URL),
		`mandat_authority_events_total{kind="enrolment"} 0`, `mandat_authority_events_total{kind="change"} 0`,
		`mandat_authority_events_total{kind="resealing"} 0`, `mandat_authority_events_total{kind="restore"} 0`,
		"mandat_authority_database_up 1", "mandat_authority_log_queue 0", `mandat_authority_lease_age_seconds{verifier="files"}`)
}
