//go:build linux

package fault

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/wire/api"
)

// awaitingStandby selects the sessions whose commit waits for a synchronous standby.
const awaitingStandby = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"

// promote loses the primary's machine, and sends the authorities to the standby.
func (c *cluster) promote(standby *testenv.Standby) {
	standby.Link.Cut()
	for _, a := range c.authorities {
		a.back.Cut() // first, since sessions outlive a killed Postgres for a moment
	}
	c.postgres.Kill()
	standby.Promote()
	c.postgres = standby.Server
	for _, a := range c.authorities {
		a.back.Redirect(standby.Addr)
		a.back.Heal()
	}
}

// failOverWithout promotes an asynchronous standby that lacks what meanwhile wrote.
func (w *workload) failOverWithout(meanwhile func()) {
	w.decisions() // so that only later ones can be lost
	standby := w.postgres.Standby()
	standby.Link.Cut()
	cut := time.Now()
	meanwhile()
	w.promote(standby)
	w.excuse(cut, func(op) bool { return true })
}

// stopLostDelegations has a failover lose a delegation for each way to stop one,
// and tries each token after its stop.
func (w *workload) stopLostDelegations() {
	byLead, bySubject := w.addLead("by-lead"), w.addLead("by-subject")
	ways := []struct {
		lead   agent
		target api.Target // zero for a close
		lost   agent
	}{
		{lead: agent{Agent: w.lead}},
		{lead: agent{Agent: byLead}, target: api.Target{Name: "by-lead"}},
		{lead: agent{Agent: bySubject}, target: api.Target{Subject: bySubject.DID().String()}},
		{lead: agent{Agent: w.lead}, target: api.Target{All: true}},
	}
	w.failOverWithout(func() {
		for i := range ways {
			ways[i].lost = w.mustDelegateFrom(ways[i].lead, 0)
		}
	})
	if page := operate(w.cluster, api.Delegations, api.DelegationQuery{Ended: true}); len(page.Delegations) > 0 {
		w.t.Fatalf("the failover kept %+v", page.Delegations)
	}
	for _, way := range ways {
		w.mustGet(done, way.lost, gateways...)
		if way.target == (api.Target{}) {
			w.mustClose(way.lost)
		} else {
			testenv.Eventually(w.t, "a revoke", func() bool { return w.revoke(way.lost, way.target) })
		}
		for _, v := range gateways {
			w.verdict(way.lost, v)
		}
		w.call(probing, way.lost, host)
		w.gateways[syncing].restart() // it knows only what the authority still tells
		w.verdict(way.lost, syncing)
		w.keepTrying(way.lost)
	}
}

func TestStopsReachDelegationsThatAFailoverLost(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, defaultLease, testenv.Binary(t)))
	w.stopLostDelegations()
	w.mustKeepLaws()
}

func TestFailoverThatLosesAStopRevivesNoChain(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, *lease, testenv.Binary(t)))
	victim, bystander := w.mustDelegate(0), w.mustDelegate(0)
	w.mustGet(done, victim, gateways...)
	w.failOverWithout(func() {
		w.mustStop(victim)
		for _, a := range w.authorities { // each has seen the stop once it has answered
			testenv.Eventually(t, "a replica to answer", func() bool { return status(t.Context(), "http://"+a.addr+api.KeysPath) == http.StatusOK })
		}
	})
	if stops := w.postgres.Query("SELECT count(*) FROM stops"); stops != "0" {
		t.Fatalf("the failover kept %s stops", stops)
	}
	tryAll := func() {
		w.probe(victim)
		w.renew(probing, victim)
		w.delegate(probing, victim, 0)
		w.running.Wait()
	}
	for _, v := range gateways {
		testenv.Eventually(t, "a lease to end", func() bool { tryAll(); return w.call(probing, bystander, v) == "unavailable" })
	}
	testenv.Eventually(t, "the suspension to be stored", func() bool { return w.postgres.Query("SELECT halted FROM state") != "" })
	w.authorities[0].start(0) // a replica that never saw the stop
	tryAll()

	restore := e2etest.Command(t, "restore", "--in-place", "--postgres", w.postgres.URL)
	restore.Env = append(restore.Env, "MANDAT_SECRET="+secret)
	must(t, testenv.Start(t, restore).Wait())
	operate(w.cluster, api.Resume, api.ResumeRequest{Target: api.Target{All: true}})
	w.gateways[syncing].start(0)
	w.mustGet(done, w.mustDelegate(0), gateways...)
	tryAll()
	w.mustKeepLaws()
}

func TestNoStopSucceedsWhileTheSynchronousStandbyIsDown(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, *lease, testenv.Binary(t)))
	closed, revoked, live := w.mustDelegate(0), w.mustDelegate(0), w.mustDelegate(0)
	standby := w.postgres.Standby()
	standby.Synchronize()
	standby.Stop()

	w.timeout = w.lease + hanging // enough to wait out the verifiers
	stopBoth := func() context.Context {
		var both sync.WaitGroup
		both.Go(func() { w.end(closing, closed) })
		both.Go(func() { w.stop(revoked, byDelegation) })
		running, end := context.WithCancel(t.Context())
		go func() { both.Wait(); end() }()
		return running
	}
	<-stopBoth().Done()
	// A commit whose wait is cancelled stands on the primary alone, and Postgres calls it a success.
	w.await("both stops to stand on the primary", func() string {
		for running := stopBoth(); running.Err() == nil; {
			w.postgres.Query("SELECT pg_cancel_backend(pid) " + awaitingStandby)
		}
		if stops := w.postgres.Query("SELECT count(*) FROM stops"); stops != "2" {
			return "it has " + stops
		}
		return ""
	})
	<-stopBoth().Done() // these find their entries
	if got := outcomes(w.since(time.Time{}), anyStop); got[done] > 0 {
		t.Errorf("a stop that no standby has succeeded: %v", got)
	}
	w.awaitHealth(http.StatusServiceUnavailable, 0)

	w.timeout = opTimeout
	standby.Start()
	w.awaitHealth(http.StatusOK, 1)
	w.mustClose(closed)
	w.mustStop(revoked)
	w.mustGet(done, live, gateways...)
	w.mustGet(api.ReasonRevoked, closed, gateways...)
	w.mustGet(api.ReasonRevoked, revoked, gateways...)
	w.mustKeepLaws()
}

// awaitHealth waits until both replicas give this status for /readyz, and this database_up.
func (c *cluster) awaitHealth(ready, up int) {
	web := &http.Client{Timeout: opTimeout}
	get := func(url string) (status int, body string) {
		resp, err := web.Get(url)
		must(c.t, err)
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		must(c.t, err)
		return resp.StatusCode, string(text)
	}
	gauge := "mandat_authority_database_up " + strconv.Itoa(up)
	for _, a := range c.authorities {
		testenv.Eventually(c.t, "/readyz to give "+strconv.Itoa(ready), func() bool {
			status, _ := get("http://" + a.addr + "/readyz")
			return status == ready
		})
		testenv.Eventually(c.t, gauge, func() bool {
			_, page := get("http://" + a.addr + "/metrics")
			return strings.Contains(page, gauge)
		})
	}
}

func TestStopOutlivesACrashWithoutSynchronousCommit(t *testing.T) {
	t.Parallel()
	w := newWorkload(startCluster(t, *lease, testenv.Binary(t)))
	victim := w.mustDelegate(0)
	each := func(nodes []*node, do func(*node)) {
		for _, n := range nodes {
			do(n)
		}
	}
	kill, start := func(n *node) { n.Kill() }, func(n *node) { n.start(0) }
	each(w.authorities[:], kill)
	w.postgres.Set("synchronous_commit", "off")
	// Without this process, a commit that does not write the log itself stays in memory.
	writer, err := strconv.Atoi(w.postgres.Query("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"))
	must(t, err)
	thaw := freeze(t, writer)
	each(w.authorities[:], start)
	w.awaitBalancer()
	w.mustStop(victim)

	// All else dies too, so that nothing remembers the stop.
	each(w.authorities[:], kill)
	each(w.gateways[:], kill)
	w.postgres.Kill()
	must(t, syscall.Kill(writer, syscall.SIGKILL))
	thaw()
	w.postgres.Start()
	each(w.authorities[:], start)
	w.awaitBalancer()
	each(w.gateways[:], start)
	w.mustGet(api.ReasonRevoked, victim, gateways...)
	w.renew(probing, victim)
	w.mustKeepLaws()
}
