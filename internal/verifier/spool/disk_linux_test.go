package spool

import (
	"bytes"
	"syscall"
	"testing"
)

// A limit on file size cuts a write short just as a full disk does.
func TestAFullDiskRefusesAndLosesNothing(t *testing.T) {
	s, r := open(t, Config{Dir: t.TempDir()}), &receiver{}
	must(t, s.Append([]byte("before"), 0))

	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 100, Max: limit.Max}))
	err := s.Append(bytes.Repeat([]byte("x"), 200), 0)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	if err == nil {
		t.Fatal("half a record was accepted")
	}

	must(t, s.Append([]byte("after"), 0))
	s.Close()
	must(t, s.Ship(t.Context(), r.send, quiet))
	r.want(t, "before", "after")
}
