package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/testenv"
)

var (
	docLink    = regexp.MustCompile(`\[([^\]]*)\]\(([^):#]*)(?:#([^)]+))?\)`)
	docHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	docCode    = regexp.MustCompile("(?s)```.*?```")
	notInSlug  = regexp.MustCompile(`[^\w -]`)
	goName     = regexp.MustCompile("^`(\\w+)`$")
)

// docs/promises.md vouches for functions and tests by name, so a link whose text
// is a name must lead to the file that declares it.
func TestLinksInTheDocsLeadToWhatTheyName(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
		}
		return string(text)
	}
	pages, _ := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	for _, page := range []string{"README.md", "CONTRIBUTING.md", "examples/README.md"} {
		pages = append(pages, filepath.Join(testenv.Root(), page))
	}
	for _, page := range pages {
		for _, link := range docLink.FindAllStringSubmatch(docCode.ReplaceAllString(read(page), ""), -1) {
			target, anchor, name := page, link[3], goName.FindStringSubmatch(link[1])
			if link[2] != "" {
				target = filepath.Join(filepath.Dir(page), link[2])
			}
			_, err := os.Stat(target)
			found := err == nil
			if found && anchor != "" {
				found = hasHeading(read(target), anchor)
			} else if found && name != nil && strings.HasSuffix(target, ".go") {
				found = regexp.MustCompile(`(?m)^(func (\(.*?\) )?|type )` + name[1] + `\b`).MatchString(read(target))
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", page, link[0])
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	for _, heading := range docHeading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
