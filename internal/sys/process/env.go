package process

import (
	"fmt"
	"os"
	"strings"
)

// basics are what programs need to find their files and speak the user's language.
var basics = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "TMPDIR", "TZ", "LANG", "LC_ALL", "LC_CTYPE",
	// Where the trusted certificates are. A proxy's variables stay out: they may hold a password.
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
	// Windows
	"APPDATA", "LOCALAPPDATA", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "PATHEXT", "PROCESSOR_ARCHITECTURE",
	"PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "USERNAME", "USERPROFILE", "WINDIR",
}

// CleanEnv returns an environment of the basics, such as PATH and HOME, and the
// named variables: NAME passes on this program's value, and NAME=VALUE sets one.
func CleanEnv(named ...string) ([]string, error) {
	env := []string{} // nil would mean all of it
	for _, name := range basics {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	for _, entry := range named {
		name, value, ok := strings.Cut(entry, "=")
		if name == "" || strings.ContainsAny(name, " \t\r\n") {
			return nil, fmt.Errorf("%q is not a variable's name: write NAME or NAME=VALUE", name)
		}
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, fmt.Errorf("the variable %s is not set, so it cannot be passed on", name)
			}
		}
		env = append(env, name+"="+value)
	}
	return env, nil
}
