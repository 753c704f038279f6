package authority

import (
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
)

func TestClosesPauseForAnOperatorButNeverStarve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := &Authority{operators: precedence{pauses: rate.NewLimiter(pausesASecond, pausesAtOnce)}}
		waited := func(wait func()) time.Duration {
			began := time.Now()
			wait()
			return time.Since(began)
		}
		committed, final := a.operators.begin(time.Minute)
		time.AfterFunc(time.Millisecond, committed)
		time.AfterFunc(3*time.Millisecond, final)
		if syncs, closes := waited(a.operators.awaitCommit), waited(a.YieldToOperators); syncs != time.Millisecond || closes != 2*time.Millisecond {
			t.Errorf("syncs waited %v, and closes %v more", syncs, closes)
		}
		a.operators.begin(200 * time.Millisecond)
		if syncs := waited(a.operators.awaitCommit); syncs != 20*time.Millisecond {
			t.Errorf("a stop that hangs held syncs for %v of a short lease", syncs)
		}
		var paused time.Duration
		for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(time.Millisecond) {
			a.operators.begin(time.Minute)
			paused += waited(a.YieldToOperators)
		}
		if paused < 20*time.Second || paused > 35*time.Second {
			t.Errorf("a minute of stops that wait out leases paused closes for %v", paused)
		}
	})
}
