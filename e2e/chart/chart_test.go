// Package chart tests the Helm chart against a real API server and its controllers.
package chart

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mandat/mandat/internal/test/e2etest"
	"github.com/mandat/mandat/internal/test/testenv"
	"github.com/mandat/mandat/sdk"
)

const enough = "image=mandat:test,authority.postgres.secret=db,authority.sealing.secret=sealing,authority.tlsSecret=tls"

func TestTheChartNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"allowHTTP=true":                                    `(?s)no default secret.*image: .*authority.postgres.secret: .*authority.sealing.secret: `,
		enough + ",authority.sealing.command=x":             "but not both",
		enough + ",authority.tlsSecret=":                    "plain HTTP",
		enough + ",authority.ingress.host=a.example":        "authority.url: .*https://a.example",
		enough + ",authority.replica=3":                     "replica",
		enough + ",gateway.enabled=true,gateway.replicas=2": `(?s)gateway.config: .*gateway.secretFiles: .*redis.secret: `,
	} {
		out, err := testenv.Helm(t, "template", "chart", "--set", values).CombinedOutput()
		if err == nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("with %s: %v, and no %q in\n%s", values, err, want, out)
		}
	}
}

// everything sets each value that the installation below leaves out.
const everything = `
imagePullSecrets: [{name: pull}]
imagePullPolicy: Always
podSecurityContext: {runAsUser: null, runAsGroup: null, fsGroup: null}
allowHTTP: true
redis: {secret: redis}
authority: &both
  replicas: 3
  envFrom: [{configMapRef: {name: otel}}]
  files: {"1": "a: b\n  c"}
  serviceAccountName: default
  automountServiceAccountToken: true
  podAnnotations: {a: b}
  podLabels: {a: b}
  initContainers: [{name: first, image: first}]
  sidecars: [{name: beside, image: beside}]
  volumes: [{name: more, emptyDir: {}}]
  volumeMounts: [{name: more, mountPath: /more}]
  nodeSelector: {a: b}
  tolerations: [{operator: Exists}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
  priorityClassName: high
  service: {type: LoadBalancer, annotations: {a: b}}
  ingress: {host: a.example, className: proxy, tlsSecret: public, annotations: {a: b}}
gateway: {<<: *both, enabled: true, tlsSecret: tls, config: "servers: {}", secretFiles: [a, b], spool: {storageClassName: fast}}
`

func TestTheChartRunsAnAuthorityAndAGateway(t *testing.T) {
	t.Parallel()
	testenv.Helm(t) // which skips before the cluster starts
	n, dir := newNode(t, testenv.Kubernetes(t)), t.TempDir()
	write := func(name, text string) string {
		n.must(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	output := func(p *testenv.Process) string {
		t.Helper()
		n.must(p.Wait())
		return p.Output()
	}
	upstream := httptest.NewTLSServer(http.FileServer(http.Dir(filepath.Join(testenv.Root(), "examples", "site"))))
	t.Cleanup(upstream.Close)
	key, err := x509.MarshalPKCS8PrivateKey(upstream.TLS.Certificates[0].PrivateKey) // its certificate is for loopback
	n.must(err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: upstream.Certificate().Raw}))
	database, ca, kubeconfig := testenv.Database(t), write("ca.crt", certificate), n.Config()
	helm := func(args ...string) string {
		t.Helper()
		return output(testenv.Start(t, testenv.Helm(t, append(args, "--kubeconfig", kubeconfig, "--namespace", namespace)...)))
	}
	mandat := func(args ...string) string {
		t.Helper()
		cmd := e2etest.Command(t, append(args, "--ca", ca)...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "MANDAT_CREDENTIAL=operator.json")
		return output(testenv.Start(t, cmd))
	}
	n.Controllers()
	n.do(http.MethodPost, "/api/v1/namespaces", `{"metadata":{"name":"`+namespace+`","labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`, nil)
	n.addSecret("db", map[string]string{"url": database})
	n.addSecret("sealing", map[string]string{"secret": rand.Text() + rand.Text() + "\n"})
	n.addSecret("tls", map[string]string{"tls.crt": certificate, "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))})

	t.Log("the first installation")
	values := []string{"mandat", "chart", "--set", enough + ",authority.replicas=1,ca.secret=tls,ca.key=tls.crt"}
	helm(append([]string{"lint", "--strict"}, values[1:]...)...)
	notes := helm(append([]string{"install"}, values...)...)
	authority := n.run("authority", n.next("authority", nil))
	if status, reply := n.Send(http.MethodPost, core+"/pods", `{"metadata":{"name":"lax"},"spec":{"containers":[{"name":"c","image":"i"}]}}`); !strings.Contains(string(reply), "violates PodSecurity") {
		t.Errorf("the namespace admits any pod: %d %s", status, reply)
	}

	t.Log("the notes lead to an admin's credential")
	noted := func(command string) []string {
		return strings.Fields(authority.local.Replace(regexp.MustCompile(`mandat ` + command + ` .*`).FindString(notes)))
	}
	admin := regexp.MustCompile(`did:key:\w+`).FindString(mandat(noted("keygen")[1:]...))
	enrol := noted("operator recover")
	output(authority.exec(append(enrol[:len(enrol)-1], admin)...))
	audience := "http://" + n.addr("gateway", "main")
	mandat("verifier", "add", "files", "--audience", audience, "--out", "files.json")
	mandat("agent", "add", "lead", "--grant", filepath.Join(testenv.Root(), "examples", "site", "grant.yaml"), "--out", "lead.json")
	credential, err := os.ReadFile(filepath.Join(dir, "files.json"))
	n.must(err)
	n.addSecret("verifiers", map[string]string{"files.json": string(credential)})

	t.Log("an upgrade adds the gateway, a policy, and a command for the secret")
	helm(slices.Concat([]string{"upgrade"}, values, []string{
		"--set", "authority.sealing.secret=,authority.sealing.command=cat /etc/mandat/secret,authority.secretFiles={sealing}",
		"--set", "authority.env[0].name=MANDAT_RETENTION,authority.env[0].value=90d,gateway.enabled=true,gateway.secretFiles={verifiers}",
		"--set-file", "authority.config=" + write("config.yaml", "\ufeffversion: 1\r\n"), "--set-file", "authority.policy=" + write("policy.yaml", "leads: [other]\nrules: []\n"),
		"--set-file", "gateway.config=" + write("gateway.yaml", fmt.Sprintf("servers:\n  files: {as: files.json, http: %q}\n", upstream.URL)),
	})...)
	successor := n.next("authority", authority)
	if len(n.pods("authority")) != 2 {
		t.Error("the old replica went before the new one was ready")
	}
	gateway := n.run("gateway", n.next("gateway", nil))
	call := func() {
		t.Helper()
		if got := mandat("call", "--as", "agent.json", audience+"/report.txt"); !strings.Contains(got, "Quarterly report") {
			t.Errorf("the call gave %q", got)
		}
	}
	mandat("delegate", "--as", "lead.json", "--name", "agent", "--out", "agent.json")
	call()
	authority.terminate()
	authority = n.run("authority", successor)
	call()

	t.Log("a drain can evict the only replica, whose successor ships what it left")
	agent := n.agent(filepath.Join(dir, "agent.json"))
	authority.terminate()
	if got := e2etest.Outcome(agent, audience+"/report.txt"); got != e2etest.Admitted {
		t.Fatalf("within its lease the gateway said: %s", got)
	}
	gateway.Kill()
	eviction := fmt.Sprintf(`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":%q}}`, gateway.Metadata.Name)
	testenv.Eventually(t, "the eviction", func() bool {
		status, _ := n.Send(http.MethodPost, core+"/pods/"+gateway.Metadata.Name+"/eviction", eviction)
		return status == http.StatusCreated
	})
	authority = n.run("authority", successor)
	gateway = n.run("gateway", n.next("gateway", gateway))
	testenv.Eventually(t, "three decisions on record", func() bool {
		return strings.Count(mandat("audit", "list", "--kind", "decision"), "allowed") == 3
	})
	output(authority.exec("mandat", "backup", "-"))
	gateway.terminate()
	authority.terminate()

	t.Log("the API server takes every other value, and the spool outlasts the release")
	other := "1." + strings.Repeat("x", 51) // the longest name, and none for a Service
	helm("upgrade", "--install", other, "chart", "--set", enough+",authority.url=https://a.example", "--values", write("everything.yaml", everything))
	var ingresses struct{ Items []any }
	if n.do(http.MethodGet, "/apis/networking.k8s.io/v1/namespaces/"+namespace+"/ingresses", "", &ingresses); len(ingresses.Items) != 2 {
		t.Errorf("the Ingresses are %v", ingresses.Items)
	}
	helm("uninstall", "mandat", other)
	if status, _ := n.Send(http.MethodGet, "/apis/apps/v1/namespaces/"+namespace+"/statefulsets/mandat-gateway", ""); status != http.StatusNotFound {
		t.Errorf("the gateway is still there: %d", status)
	}
	n.do(http.MethodGet, core+"/persistentvolumeclaims/spool-mandat-gateway-0", "", nil)
}

// agent loads a credential, and gets its token while the authority is there.
func (n *node) agent(path string) *sdk.Agent {
	agent, err := sdk.Load(path, sdk.WithTransport(n.client.Transport))
	n.must(err)
	_, err = agent.Token(n.t.Context())
	n.must(err)
	return agent
}
