package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mandat/mandat/internal/wire/client"
)

const (
	// Each second, times the scale, this many tasks start a sub-agent. Each
	// makes soakCalls calls, and one in soakStopEvery is then stopped.
	soakTasks     = 50
	soakCalls     = 4
	soakStopEvery = 10
	soakSamples   = 20
)

// soak keeps an authority and a gateway at work. By its last third, tokens and
// proofs expire as fast as they come, so memory and goroutines must be level.
func (r *run) soak(length time.Duration) {
	a := r.serve(0)
	gateway, base := a.startGateway(r.upstream())
	lead := a.lead(apiGrant)
	servers := map[string]*process{"authority": a.process, "gateway": gateway}
	samples := map[string][]usage{}
	began, tasks := time.Now(), 0
	fmt.Println("seconds    tasks   authority: heap MB  goroutines   gateway: heap MB  goroutines")
	for sample := 1; sample <= soakSamples; sample++ {
		for end := began.Add(length * time.Duration(sample) / soakSamples); time.Now().Before(end); {
			next, count := time.Now().Add(time.Second), r.scaled(soakTasks)
			lead = lead.root()
			parallel(gatewayClients, count, func(i int) { a.task(lead, base, (tasks+i)%soakStopEvery == 0) })
			tasks += count
			if !client.Sleep(r.ctx, time.Until(next)) {
				ok(errors.New("interrupted"))
			}
		}
		fmt.Printf("%7.0f %8d", time.Since(began).Seconds(), tasks)
		for _, name := range []string{"authority", "gateway"} {
			u := servers[name].ask(question{Heap: true})
			samples[name] = append(samples[name], u)
			fmt.Printf(" %19.1f %11d", float64(u.Heap)/1e6, u.Goroutines)
		}
		fmt.Println()
	}
	for _, name := range []string{"authority", "gateway"} {
		early, late := peak(samples[name][:soakSamples*2/3]), peak(samples[name][soakSamples*2/3:])
		r.report(figure{
			work: name + ": peak heap, last third against before", value: float64(late.Heap) / float64(early.Heap), unit: "×", target: 1.1,
			detail: fmt.Sprintf("%.1f MB and %.1f MB", float64(late.Heap)/1e6, float64(early.Heap)/1e6),
		})
		r.report(figure{
			work: name + ": peak goroutines, likewise", value: float64(late.Goroutines) / float64(early.Goroutines), unit: "×", target: 1.1,
			detail: fmt.Sprintf("%d and %d", late.Goroutines, early.Goroutines),
		})
	}
}

func peak(samples []usage) (most usage) {
	for _, u := range samples {
		most.Heap, most.Goroutines = max(most.Heap, u.Heap), max(most.Goroutines, u.Goroutines)
	}
	return most
}

func (a *authority) task(lead *agent, base string, stopped bool) {
	worker := lead.delegate(`,"ttl":120`)
	for range soakCalls {
		worker.call(base, http.StatusOK)
	}
	if stopped {
		a.revoke(worker.delegation)
		worker.call(base, http.StatusUnauthorized)
	}
}
