package metrics

import (
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

func TestLabelsAreBoundedAndNothingIsLost(t *testing.T) {
	const calls = 3 * maxOutcomes
	registry := prometheus.NewRegistry()
	c := NewChecks(registry, "test_")
	c.Observe(Check{Verifier: "files", Tool: "made up", Lead: "lead", Reason: "tool", Duration: time.Millisecond})
	for i := range calls - 1 {
		c.Observe(Check{Verifier: strconv.Itoa(i), Tool: strconv.Itoa(i), Lead: "lead", Duration: time.Millisecond})
	}
	families, err := registry.Gather()
	if err != nil || len(families) != 2 {
		t.Fatal(families, err)
	}
	for i, bound := range []int{maxTimed, maxOutcomes} {
		var total float64
		for _, series := range families[i].GetMetric() {
			total += series.GetCounter().GetValue() + float64(series.GetHistogram().GetSampleCount())
			for _, label := range series.GetLabel() {
				if label.GetValue() == "made up" {
					t.Error("a refused caller chose a label")
				}
			}
		}
		if series := len(families[i].GetMetric()); series != bound+1 || total != calls {
			t.Errorf("%s has %d series that add up to %v", families[i].GetName(), series, total)
		}
	}
}
