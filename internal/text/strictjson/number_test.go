package strictjson_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/internal/text/strictjson"
)

func TestCanonicalVectors(t *testing.T) {
	dir := testenv.Vectors(t, "jcs")
	inputs, err := filepath.Glob(filepath.Join(dir, "input", "*.json"))
	if err != nil || len(inputs) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	// These two hold what Canonical refuses on purpose.
	refused := map[string]string{"values.json": "more digits", "structures.json": "case"}
	for _, path := range inputs {
		input, _ := os.ReadFile(path)
		want, _ := os.ReadFile(filepath.Join(dir, "output", filepath.Base(path)))
		got, err := strictjson.Canonical(input)
		if cause := refused[filepath.Base(path)]; cause != "" {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %v, want %q", path, err, cause)
			}
		} else if err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: got %s, %v", path, got, err)
		}
	}
}

func TestDouble(t *testing.T) {
	for number, want := range map[string]bool{
		"0": true, "-0.0": true, "0.1": true, "4.50": true, "1E30": true, "9007199254740992": true,
		"9007199254740993": false, "0.10000000000000001": false, "1e999": false, "1e-999999999": false,
	} {
		if _, exact := strictjson.Double(number); exact != want {
			t.Errorf("%s: exact is %v", number, exact)
		}
	}
}
