package audit

import (
	"strconv"
	"strings"
	"testing"
)

func TestHopsComeBackFromTheFile(t *testing.T) {
	s, padding := newShelf(), strings.Repeat("x", shelfMemory/100)
	defer s.close()
	for i := range 250 {
		if err := s.put(fact{Key: strconv.Itoa(i), Subject: padding, Grant: []byte("{}")}); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 251 {
		if h, found, err := s.get(strconv.Itoa(i)); err != nil || found != (i < 250) || (found && h.Key != strconv.Itoa(i)) {
			t.Errorf("hop %d: %q, %v, %v", i, h.Key, found, err)
		}
	}
	if len(s.tail) >= shelfMemory {
		t.Errorf("%d bytes are in memory", len(s.tail))
	}
}
