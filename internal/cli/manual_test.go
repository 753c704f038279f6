package cli

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/mandat/mandat/internal/test/testenv"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	linkToCode  = regexp.MustCompile("\\[`(\\w+)`\\]\\(([^)]+\\.go)\\)")
	heading     = regexp.MustCompile(`(?m)^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// manual returns the project's Markdown files by path, without their code blocks.
func manual(t *testing.T) map[string]string {
	t.Helper()
	pages, root := map[string]string{}, os.DirFS(testenv.Root())
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			var text []byte
			text, err = fs.ReadFile(root, name)
			pages[name] = fencedCode.ReplaceAllString(string(text), "")
		}
		return err
	})
	if err != nil || pages["README.md"] == "" {
		t.Fatalf("cannot read the manual: %v", err)
	}
	return pages
}

// hasAnchor makes anchors of headings as GitHub does.
func hasAnchor(page, anchor string) bool {
	for _, h := range heading.FindAllStringSubmatch(page, -1) {
		if anchor == strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") {
			return true
		}
	}
	return false
}

func TestManualLinksResolve(t *testing.T) {
	pages := manual(t)
	for name, page := range pages {
		// docs/promises.md vouches for functions and tests by name, so such a link must lead to its declaration.
		for _, link := range linkToCode.FindAllStringSubmatch(page, -1) {
			source, _ := fs.ReadFile(os.DirFS(testenv.Root()), path.Join(path.Dir(name), link[2]))
			if !regexp.MustCompile(`(?m)^(func (\(.*?\) )?|type )` + link[1] + `\b`).Match(source) {
				t.Errorf("%s: %s leads nowhere", name, link[0])
			}
		}
		for _, link := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(page, ""), -1) {
			if strings.Contains(link[1], "://") {
				continue
			}
			target := name
			file, anchor, _ := strings.Cut(link[1], "#")
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(os.DirFS(testenv.Root()), target); err != nil {
				t.Errorf("%s links to %s: %v", name, link[1], err)
			} else if anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s links to %s, which has no such heading", name, link[1])
			}
		}
	}
}

func TestManualListsEveryPage(t *testing.T) {
	pages := manual(t)
	const contents = "docs/README.md"
	for name := range pages {
		if below, ok := strings.CutPrefix(name, "docs/"); ok && name != contents && !strings.Contains(pages[contents], "]("+below+")") {
			t.Errorf("%s lacks %s", contents, name)
		}
		if path.Dir(name) == "docs/guides" && !strings.Contains(pages["README.md"], "]("+name+")") {
			t.Errorf("the README sends nobody to %s", name)
		}
	}
}

func TestManualNamesEveryCommand(t *testing.T) {
	page := manual(t)["docs/cli.md"]
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			name := strings.TrimPrefix(cmd.CommandPath(), "mandat ")
			if !cmd.Hidden && !strings.Contains(page, "`"+name+" ") && !strings.Contains(page, "`"+name+"`") {
				t.Errorf("docs/cli.md lacks the command %q", name)
			}
			if name != "completion" { // its commands are the shells
				visit(cmd)
			}
		}
	}
	visit(new(app).rootCommand())
}
