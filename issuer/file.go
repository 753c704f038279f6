package issuer

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/mandat/mandat/internal/server/apps"
	"github.com/mandat/mandat/internal/server/authority"
	"github.com/mandat/mandat/internal/server/connections"
	"github.com/mandat/mandat/internal/server/datadir"
	"github.com/mandat/mandat/internal/server/policy"
	"github.com/mandat/mandat/internal/server/provider"
	"github.com/mandat/mandat/internal/server/supervise"
	"github.com/mandat/mandat/internal/server/webhook"
	"github.com/mandat/mandat/internal/text/textfile"
	"github.com/mandat/mandat/internal/wire/webauthn"
	"github.com/mandat/mandat/internal/wire/yamlfile"
)

const maxApprovalExpiry = 7 * 24 * time.Hour

// settingsFile is the file that Config.File names.
type settingsFile struct {
	Version     int                           `yaml:"version"`
	Providers   []provider.Config             `yaml:"providers"`
	SignIn      *apps.Settings                `yaml:"sign_in"`
	Connections map[string]connections.Config `yaml:"connections"`
	Approvals   struct {
		Expire   yamlfile.Span `yaml:"expire"`
		Passkeys string        `yaml:"passkeys"`
		Webhook  *struct {
			URL        string `yaml:"url"`
			SecretFile string `yaml:"secret_file"`
		} `yaml:"webhook"`
	} `yaml:"approvals"`
}

// settings is what the operator's files set up.
type settings struct {
	providers   *provider.Set
	connections connections.Set
	apps        *apps.Registry // nil without sign_in
	supervision supervise.Config
}

func (c Config) readFiles(settled authority.Config) (s settings, err error) {
	var file settingsFile
	if c.File != "" {
		if err := yamlfile.Read(c.File, &file); err != nil {
			return s, err
		}
	}
	if s, err = file.settle(filepath.Dir(c.File), c.CAFile, settled); err != nil {
		return s, fmt.Errorf("%s: %w", c.File, err)
	}
	if c.PolicyFile != "" {
		s.supervision.Policy, err = policy.Load(c.PolicyFile)
	}
	return s, err
}

func (f settingsFile) settle(dir, caFile string, settled authority.Config) (s settings, err error) {
	if err := yamlfile.CheckVersion(f.Version); err != nil {
		return s, err
	}
	if s.supervision.Expiry = time.Duration(f.Approvals.Expire); s.supervision.Expiry > maxApprovalExpiry {
		return s, fmt.Errorf("approvals.expire must be between 0 and %v", maxApprovalExpiry)
	}
	switch f.Approvals.Passkeys {
	case "", "optional":
	case "required":
		if _, err := webauthn.SiteOf(settled.Issuer); err != nil {
			return s, fmt.Errorf("approvals.passkeys is required, so nobody could approve: %w; set another with --url", err)
		}
		s.supervision.PasskeysRequired = true
	default:
		return s, fmt.Errorf("approvals.passkeys must be optional or required, not %.40q", f.Approvals.Passkeys)
	}
	if hook := f.Approvals.Webhook; hook != nil {
		if hook.SecretFile == "" {
			return s, errors.New("approvals.webhook needs a secret_file, to sign with")
		}
		if !filepath.IsAbs(hook.SecretFile) {
			hook.SecretFile = filepath.Join(dir, hook.SecretFile)
		}
		secret, err := textfile.Read(hook.SecretFile, datadir.MaxSecretBytes)
		if err != nil {
			return s, err
		}
		if s.supervision.Webhook, err = webhook.New(hook.URL, strings.TrimSpace(string(secret)), caFile, settled.Log); err != nil {
			return s, err
		}
	}
	options := provider.Options{Dir: dir, CAFile: caFile, Log: settled.Log, Now: settled.Now}
	if f.SignIn != nil {
		options.SignInLead = f.SignIn.Lead
	}
	if s.providers, err = provider.NewSet(f.Providers, options); err != nil {
		return s, err
	}
	if s.connections, err = connections.NewSet(f.Connections, settled.Issuer, dir, s.providers.Client()); err != nil || f.SignIn == nil {
		return s, err
	}
	if s.apps, err = apps.New(*f.SignIn, s.providers.Client(), settled.Now); err != nil {
		return s, fmt.Errorf("sign_in: %w", err)
	}
	if !slices.ContainsFunc(f.Providers, func(p provider.Config) bool { return p.ClientID != "" && slices.Contains(p.Leads, f.SignIn.Lead) }) {
		return s, fmt.Errorf("sign_in needs a provider that has a client_id, and %q among its leads", f.SignIn.Lead)
	}
	return s, nil
}
