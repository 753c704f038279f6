package chart

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/mandat/mandat/internal/test/testenv"
)

const (
	namespace = "agents"
	core      = "/api/v1/namespaces/" + namespace
)

type named struct{ Name, Key string }

type probe struct {
	HTTPGet struct{ Path, Port, Scheme string }
}

type volume struct {
	Name                  string
	PersistentVolumeClaim struct{ ClaimName string }
	Secret                struct {
		SecretName  string
		DefaultMode os.FileMode
		Items       []struct{ Key, Path string }
	}
	Projected struct {
		DefaultMode os.FileMode
		Sources     []struct{ Secret, ConfigMap named }
	}
}

type container struct {
	Command, Args []string
	Env           []struct {
		Name, Value string
		ValueFrom   struct{ SecretKeyRef named }
	}
	Ports []struct {
		Name          string
		ContainerPort int
	}
	VolumeMounts []struct {
		Name, MountPath string
		ReadOnly        bool
	}
	StartupProbe, LivenessProbe, ReadinessProbe probe
}

type pod struct {
	Metadata struct{ Name, UID string }
	Spec     struct {
		EnableServiceLinks bool
		Containers         []container
		Volumes            []volume
	}
}

// node stands in for the kubelet. It runs a stored pod as a local process, with only
// what the pod names. Mount paths become folders, and ports become free ones on loopback.
type node struct {
	*testenv.Cluster
	t      *testing.T
	disks  string            // a folder for each claim
	addrs  map[string]string // by part and port's name
	hosts  []string          // pairs of a Service's address and where that leads
	client *http.Client
}

func newNode(t *testing.T, cluster *testenv.Cluster) *node {
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} //nolint:gosec // as the kubelet probes
	return &node{Cluster: cluster, t: t, disks: t.TempDir(), addrs: map[string]string{}, client: &http.Client{Transport: transport}}
}

func (n *node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n *node) do(method, path, body string, into any) {
	n.t.Helper()
	status, reply := n.Send(method, path, body)
	if status/100 != 2 {
		n.t.Fatalf("%s %s: %d %s", method, path, status, reply)
	}
	if into != nil {
		n.must(json.Unmarshal(reply, into, json.MatchCaseInsensitiveNames(true)))
	}
}

func (n *node) addSecret(name string, data map[string]string) {
	text, err := json.Marshal(map[string]any{"metadata": map[string]string{"name": name}, "stringData": data})
	n.must(err)
	n.do(http.MethodPost, core+"/secrets", string(text), nil)
}

func (n *node) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	n.do(http.MethodGet, core+"/secrets/"+name, "", &secret)
	return secret.Data
}

func (n *node) addr(part, port string) string {
	key := part + " " + port
	n.addrs[key] = cmp.Or(n.addrs[key], testenv.FreeAddr(n.t))
	return n.addrs[key]
}

// pods returns those behind a part's Service, and learns where that leads.
func (n *node) pods(part string) []pod {
	var service struct {
		Spec struct {
			Selector map[string]string
			Ports    []struct {
				Port       int
				TargetPort string
			}
		}
	}
	n.do(http.MethodGet, core+"/services/mandat-"+part, "", &service)
	port := service.Spec.Ports[0]
	n.hosts = append(n.hosts, fmt.Sprintf("mandat-%s.%s.svc:%d", part, namespace, port.Port), n.addr(part, port.TargetPort))
	var labels []string
	for name, value := range service.Spec.Selector {
		labels = append(labels, name+"%3D"+value)
	}
	var list struct{ Items []pod }
	n.do(http.MethodGet, core+"/pods?labelSelector="+strings.Join(labels, ","), "", &list)
	return list.Items
}

// next waits for a pod other than the last.
func (n *node) next(part string, last *running) (found pod) {
	n.t.Helper()
	testenv.Eventually(n.t, "a new pod of the "+part+" to be admitted", func() bool {
		pods := slices.DeleteFunc(n.pods(part), func(p pod) bool { return last != nil && p.Metadata.UID == last.Metadata.UID })
		if len(pods) > 0 {
			found = pods[0]
		}
		return len(pods) > 0
	})
	return found
}

func (n *node) files(v volume) map[string][]byte {
	files := map[string][]byte{}
	if name := v.Secret.SecretName; name != "" {
		data := n.secret(name)
		if len(v.Secret.Items) == 0 {
			return data
		}
		for _, item := range v.Secret.Items {
			files[item.Path] = data[item.Key]
		}
	}
	for _, source := range v.Projected.Sources {
		if source.Secret.Name != "" {
			maps.Copy(files, n.secret(source.Secret.Name))
			continue
		}
		var config struct{ Data map[string]string }
		n.do(http.MethodGet, core+"/configmaps/"+source.ConfigMap.Name, "", &config)
		for name, text := range config.Data {
			files[name] = []byte(text)
		}
	}
	return files
}

// fill makes a volume's folder. As in a cluster, its files are links into a hidden folder.
func (n *node) fill(v volume) string {
	if claim := v.PersistentVolumeClaim.ClaimName; claim != "" {
		n.do(http.MethodGet, core+"/persistentvolumeclaims/"+claim, "", nil)
		n.must(os.MkdirAll(filepath.Join(n.disks, claim), 0o770))
		return filepath.Join(n.disks, claim)
	}
	dir := n.t.TempDir()
	for name, data := range n.files(v) {
		n.must(os.MkdirAll(filepath.Join(dir, "..data"), 0o755))
		n.must(os.WriteFile(filepath.Join(dir, "..data", name), data, cmp.Or(v.Secret.DefaultMode, v.Projected.DefaultMode)))
		n.must(os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
	return dir
}

type running struct {
	pod
	*testenv.Process
	node     *node
	env      []string
	local    *strings.Replacer
	root     string
	readOnly map[string]int // how many entries each folder has that it may not write to
}

func entries(dir string) int {
	all, _ := os.ReadDir(dir)
	return len(all)
}

// run starts a pod, and reports it as ready once its probes pass.
func (n *node) run(part string, p pod) *running {
	n.t.Helper()
	if p.Spec.EnableServiceLinks {
		n.t.Error("the pod would get variables for each Service")
	}
	c, r := p.Spec.Containers[0], &running{pod: p, node: n, root: n.t.TempDir()}
	r.readOnly = map[string]int{r.root: 0}
	pairs := slices.Clone(n.hosts)
	for _, mount := range slices.Backward(c.VolumeMounts) { // the longer of two like paths is the later
		dir := n.fill(p.Spec.Volumes[slices.IndexFunc(p.Spec.Volumes, func(v volume) bool { return v.Name == mount.Name })])
		if pairs = append(pairs, mount.MountPath, dir); mount.ReadOnly {
			r.readOnly[dir] = entries(dir)
		}
	}
	for _, port := range c.Ports {
		pairs = append(pairs, fmt.Sprint(":", port.ContainerPort), n.addr(part, port.Name))
	}
	r.local, r.env = strings.NewReplacer(pairs...), []string{"PATH=" + os.Getenv("PATH")}
	for _, variable := range c.Env {
		value := r.local.Replace(variable.Value)
		if from := variable.ValueFrom.SecretKeyRef; from.Name != "" {
			value = string(n.secret(from.Name)[from.Key])
		} else if strings.HasPrefix(value, "/") && value == variable.Value {
			n.t.Fatalf("%s is %s, which is on no volume", variable.Name, value)
		}
		r.env = append(r.env, variable.Name+"="+value)
	}
	r.Process = r.exec(slices.Concat(c.Command, c.Args)...)
	for _, probe := range []probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		url := strings.ToLower(probe.HTTPGet.Scheme) + "://" + n.addr(part, probe.HTTPGet.Port) + probe.HTTPGet.Path
		testenv.Eventually(n.t, "the "+part+" to pass "+url, func() bool {
			if r.Exited() {
				n.t.Fatalf("the %s ended: %v", part, r.Wait())
			}
			resp, err := n.client.Get(url)
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		})
	}
	n.do(http.MethodPatch, core+"/pods/"+p.Metadata.Name+"/status", `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, nil)
	return r
}

// exec is "kubectl exec", in an image that has nothing but the program.
func (r *running) exec(words ...string) *testenv.Process {
	if words[0] != "mandat" {
		r.node.t.Fatalf("the image may lack %s", words[0])
	}
	cmd := exec.Command(testenv.Binary(r.node.t))
	for _, word := range words[1:] {
		cmd.Args = append(cmd.Args, r.local.Replace(word))
	}
	cmd.Dir, cmd.Env = r.root, r.env
	return testenv.Start(r.node.t, cmd)
}

func (r *running) terminate() {
	r.node.t.Helper()
	r.Signal(syscall.SIGTERM)
	r.node.must(r.Wait())
	for dir, before := range r.readOnly {
		if entries(dir) != before {
			r.node.t.Errorf("%s wrote to %s, which is read-only", r.Metadata.Name, dir)
		}
	}
}
