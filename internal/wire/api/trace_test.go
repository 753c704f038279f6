package api

import (
	"strings"
	"testing"
)

func TestOnlyAValidTraceparentIsRead(t *testing.T) {
	want := Trace{"4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"}
	ids := "-" + want.TraceID + "-" + want.SpanID + "-"
	for _, valid := range []string{"00" + ids + "01", " 00" + ids + "ff\t", "cc" + ids + "00", "cc" + ids + "01-later-fields", want.Traceparent()} {
		if got := ParseTrace(valid); got != want {
			t.Errorf("%q is read as %v", valid, got)
		}
	}
	for _, invalid := range [][]string{
		nil, {""}, {"00" + ids + "01", "00" + ids + "01"}, {"00" + ids + "01,00" + ids + "01"},
		{"ff" + ids + "01"}, {"0" + ids + "01"}, {"00" + ids}, {"00" + ids + "1"}, {"00" + ids + "01-"}, {"cc" + ids + "01.more"},
		{strings.ToUpper("00" + ids + "01")}, {"00" + strings.Replace(ids, "4", "\x1b", 1) + "01"},
		{Trace{strings.Repeat("0", 32), want.SpanID}.Traceparent()}, {Trace{want.TraceID, strings.Repeat("0", 16)}.Traceparent()},
		{Trace{want.TraceID + "0", want.SpanID}.Traceparent()}, {Trace{want.TraceID, want.SpanID[1:]}.Traceparent()},
	} {
		if got := ParseTrace(invalid...); got != (Trace{}) {
			t.Errorf("%q is read as %v", invalid, got)
		}
	}
}
