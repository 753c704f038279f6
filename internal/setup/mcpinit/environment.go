package mcpinit

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mandat/mandat/internal/text/lazy"
)

// inherited describe the machine. A host hands them on with the rest of its environment, and a gateway only if told.
var inherited = strings.Fields(`PATH HTTP_PROXY HTTPS_PROXY NO_PROXY ALL_PROXY http_proxy https_proxy no_proxy all_proxy
	SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS NODE_OPTIONS NODE_PATH NPM_CONFIG_REGISTRY npm_config_registry
	PYTHONPATH VIRTUAL_ENV PIP_INDEX_URL UV_INDEX_URL UV_DEFAULT_INDEX JAVA_HOME DOTNET_ROOT LD_LIBRARY_PATH
	XDG_CONFIG_HOME XDG_CACHE_HOME XDG_DATA_HOME XDG_RUNTIME_DIR DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS
	SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONTEXT KUBECONFIG AWS_PROFILE AWS_REGION`)

var (
	identifier = lazy.Regexp(`\w+`)
	// credentialName finds a variable that a server may miss only at a call.
	credentialName = lazy.Regexp(`(^|_)(TOKEN|KEY|SECRET|PASSWORD|CREDENTIALS)($|_)`)
)

// shell returns this program's variables, but for Mandat's own.
func shell() map[string]string {
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		if name, value, _ := strings.Cut(variable, "="); name != "" && !strings.HasPrefix(name, "MANDAT_") {
			variables[name] = value
		}
	}
	return variables
}

// inherit gives a command those of its host's variables that seem meant for it: the
// machine's, any that its arguments name, and the likes of GITHUB_TOKEN for "github".
func (server *Server) inherit() {
	l := &server.launch
	if len(l.Command) == 0 {
		return
	}
	named, families := identifier().FindAllString(strings.Join(l.Command, " "), -1), strings.Split(slug(server.Name), "-")
	for _, word := range l.Command {
		families = append(families, strings.Split(slug(filepath.Base(word)), "-")...)
	}
	env := shell()
	maps.DeleteFunc(env, func(name, _ string) bool {
		family, _, hasFamily := strings.Cut(strings.ToLower(name), "_")
		isMeant := slices.Contains(inherited, name) || slices.Contains(named, name) || hasFamily && family != "" && slices.Contains(families, family)
		return name != "PATH" && (!isMeant || !server.entry.InheritsEnvironment())
	})
	maps.Copy(env, l.Env)
	l.Env = env
}

// warnOfWithheld names the credentials that the host gave to each command, and that none gets now.
func (s *Setup) warnOfWithheld() {
	withheld, matters := shell(), false
	for _, server := range s.guarded() {
		matters = matters || !server.wasGuarded && server.launch.URL == "" && server.entry.InheritsEnvironment()
		maps.DeleteFunc(withheld, func(name, _ string) bool { return server.launch.Env[name] != "" || !credentialName().MatchString(name) })
	}
	if names := slices.Sorted(maps.Keys(withheld)); matters && names != nil {
		s.warn(`no server will get this shell's %s; to one that needs it, give "env": {"%s": "${%[2]s}"}`, strings.Join(names, ", "), names[0])
	}
}
