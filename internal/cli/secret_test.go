package cli

import (
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestASecretsCommandIsBounded(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the commands need sh")
	}
	if _, err := runForSecret(t.Context(), []string{"sh", "-c", "sleep 1000 & wait"}, time.Millisecond); err == nil || !strings.Contains(err.Error(), "did not end within 1ms") {
		t.Errorf("one that hangs: %v", err)
	}
	if _, err := runForSecret(t.Context(), []string{"yes"}, time.Hour); err == nil || !strings.Contains(err.Error(), "over 4096 bytes") {
		t.Errorf("one that goes on printing: %v", err)
	}
}
