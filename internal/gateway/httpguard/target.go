package httpguard

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/gateway/toolsfile"
	"github.com/mandat/mandat/internal/wire/urlpath"
	"github.com/mandat/mandat/verify"
)

// A target is one reading of the path: a tool, and the arguments that the path gives it.
type target struct {
	tool       string
	parameters []toolsfile.Parameter
	unread     []string // the parameters that have no value
}

// readTargets finds all that a request's path, and its destination, may lead to.
func (r *readings) readTargets() error {
	if err := r.addTargets(r.sent.path); err != nil {
		return err
	}
	if r.from.Method != "COPY" && r.from.Method != "MOVE" {
		return nil
	}
	return r.readDestination()
}

// readDestination holds WebDAV's second path to the same limits as the first.
func (r *readings) readDestination() error {
	sent := r.from.Header["Destination"]
	if sent == nil {
		return nil
	}
	path, found := r.public.Cut(sent[0])
	switch {
	case found && len(sent) == 1 && !strings.ContainsAny(path, "?#"):
		r.pathDoubts.add("the request names a second path, in Destination", "")
		if r.sent.destination = r.base.String() + path; sent[0] == r.public.Path()+path {
			r.sent.destination = r.base.Path() + path
		}
		return r.addTargets(path)
	case r.base.Path() != "" || urlpath.DotSegment(strings.Join(sent, "/")) != "":
		return fmt.Errorf("the header Destination must be one URL below %s", r.public)
	}
	r.pathDoubts.add("the header Destination is not one URL below "+r.public.String(), "")
	return r.addUnreadTarget()
}

func (r *readings) addTargets(sent string) error {
	paths, why, err := r.readPath(sent)
	r.pathDoubts = append(r.pathDoubts, why...)
	switch {
	case err != nil:
		return err
	case paths == nil:
		return r.addUnreadTarget()
	}
	for _, segments := range paths {
		t, err := r.route(segments)
		if err != nil {
			return r.pathDoubts.explain(err)
		}
		r.addTarget(t)
	}
	if r.Tools.HasRoutes() && strings.Contains(sent, "%") {
		r.addUndecodedRoute(sent, paths)
	}
	return nil
}

func (r *readings) addTarget(t target) {
	same := func(other target) bool {
		return other.tool == t.tool && slices.Equal(other.parameters, t.parameters) && slices.Equal(other.unread, t.unread)
	}
	if !slices.ContainsFunc(r.targets, same) {
		r.targets = append(r.targets, t)
	}
}

// addUnreadTarget is for a path that could lead anywhere.
func (r *readings) addUnreadTarget() error {
	if r.Tools.HasRoutes() {
		return r.pathDoubts.explain(errors.New("the gateway cannot tell which route the path takes"))
	}
	r.addTarget(target{r.from.Method, []toolsfile.Parameter{{Name: "path"}}, []string{"path"}})
	return nil
}

// addUndecodedRoute reckons with Express, which routes before it decodes: to it
// /users/%6De is not /users/me, but /users/{id}.
func (r *readings) addUndecodedRoute(sent string, paths [][]string) {
	segments := strings.Split(sent[1:], "/")
	decoded := make([]string, len(segments))
	for i, segment := range segments {
		if decoded[i] = urlpath.Unescape(segment); !isASCII(decoded[i]) { // it has no plainer spelling
			segments[i] = decoded[i]
		}
	}
	if !slices.ContainsFunc(paths, func(path []string) bool { return slices.Equal(path, decoded) }) {
		return // the tools file rules this reading out
	}
	tool, parameters, _ := r.Tools.MatchSegments(r.from.Method, segments)
	if tool == "" || slices.ContainsFunc(r.targets, func(t target) bool { return t.tool == tool }) {
		return
	}
	t := target{tool: tool, parameters: parameters}
	for _, p := range parameters {
		t.unread = append(t.unread, p.Name)
	}
	r.pathDoubts.add("the path fits the route of "+tool+" until its escapes are decoded", "")
	r.addTarget(t)
}

// route names the tool. Once the file has routes, a method is a tool only if it
// is listed, since a grant of VERIFIER/* would otherwise reach every path.
func (r *readings) route(segments []string) (target, error) {
	method := r.from.Method
	name, parameters, err := r.Tools.MatchSegments(method, segments)
	if name != "" || err != nil {
		return target{tool: name, parameters: parameters}, err
	}
	if tool, listed := r.Tools.Tools[method]; r.Tools.HasRoutes() && (!listed || tool.Route != "") {
		return target{}, &verify.Error{
			Reason: verify.ReasonTool, Message: "no tool has this method and path",
			Hint: "the gateway's tools file lists the routes",
		}
	}
	return target{tool: method, parameters: []toolsfile.Parameter{{Name: "path", Value: toolsfile.Path(segments)}}}, nil
}

// mergeTargets leaves one target for each tool. A parameter over which its readings differ is unread.
func mergeTargets(targets []target) (merged []target) {
	for _, t := range targets {
		i := slices.IndexFunc(merged, func(other target) bool { return other.tool == t.tool })
		if i < 0 {
			merged = append(merged, t)
			continue
		}
		for j, p := range t.parameters {
			if (p != merged[i].parameters[j] || slices.Contains(t.unread, p.Name)) && !slices.Contains(merged[i].unread, p.Name) {
				merged[i].unread = append(merged[i].unread, p.Name)
			}
		}
	}
	return merged
}
