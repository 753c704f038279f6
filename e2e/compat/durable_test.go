package compat

import (
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/sdk"
)

func TestTheReleasedProgramReadsQuestionsAndResumes(t *testing.T) {
	t.Parallel()
	s := newSite(t, e2etest.Serve(t))
	for _, out := range []string{"first", "resumed"} {
		s.Run("delegate", "--as", s.credential("lead"), "--name", "job", "--resume", "7", "--out", s.credential(out))
	}
	job, err := sdk.Load(s.credential("resumed"))
	must(t, err)
	must(t, job.Ask(t.Context(), sdk.Call{Tool: "Read", Args: []byte(`{"file_path":"/srv/a"}`)}))
	if job.Ask(t.Context(), sdk.Call{Tool: "Write"}) == nil {
		t.Error("a tool outside the grant")
	}
	s.verifiedExport()

	s.Commands = e2etest.Released(t)
	if allowed := s.decisions("host --verdict allowed"); allowed != 0 || s.decisions("host --verdict denied") != 1 || s.decisions("host") != 2 {
		t.Errorf("%d questions read as allowed calls:\n%s", allowed, s.Run("audit", "list"))
	}
	wantText(t, s.Run("audit", "list"), " asked ")
	s.admitted("resumed", "/docs/a")
}

func TestAReleasedAuthorityMakesNoDurableDelegation(t *testing.T) {
	t.Parallel()
	s := newSite(t, e2etest.Released(t).Serve(t))
	lead, err := sdk.Load(s.credential("lead"))
	must(t, err)
	if _, err := lead.Delegate(t.Context(), sdk.Request{Resume: "7"}); err == nil {
		t.Error("it made one that could not be resumed")
	}
	if lead.Ask(t.Context(), sdk.Call{Tool: "Read", Args: []byte(`{"file_path":"/srv/a"}`)}) == nil || s.decisions("host") != 0 {
		t.Error("it took a question for a call")
	}
}
