package hosts

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func show(hosts []Host) string {
	var words []string
	for _, h := range hosts {
		words = append(words, fmt.Sprintf("%s=%d", h.Target(), h.Slots))
	}
	return strings.Join(words, " ")
}

var goodFiles = map[string]string{
	"a":                                     "a=1",
	"a slots=4\nb:3\nc 2\nd\n":              "a=4 b=3 c=2 d=1",
	"a\nb\na\nA:2":                          "a=4 b=1",
	"me@a:2\nme@corp.example@b":             "me@a=2 me@corp.example@b=1",
	"n[01-03,07] slots=2":                   "n01=2 n02=2 n03=2 n07=2",
	"me@r[1-2]n[9-10].x:3":                  "me@r1n9.x=3 me@r1n10.x=3 me@r2n9.x=3 me@r2n10.x=3",
	"10.0.0.[1-2]:2":                        "10.0.0.1=2 10.0.0.2=2",
	"::1\n[fd00::2]:4\nfd00::3:4\nfd00:: 2": "::1=1 fd00::2=4 fd00::3:4=1 fd00::=2",
	"me@[fe80::1%eth0] slots=2":             "me@fe80::1%eth0=2",
	"# all\n\n \t\n\ta\tslots=2 # two\n":    "a=2",
	"\ufeffa:2\r\nb\r\n\x1a":                "a=2 b=1",
	"a\rb\r":                                "a=1 b=1",
	"\xff\xfea\x00:\x002\x00\n\x00":         "a=2",
	"\xfe\xff\x00a\x00\n\x00b":              "a=1 b=1",
	"a slots = 2\nb : 3\nc\u00a0SLOTS=4":    "a=2 b=3 c=4",
	"a slots=2 max_slots=8\nb max-slots=3":  "a=2 b=3",
	"a, b:2,n[1, 2]":                        "a=1 b=2 n1=1 n2=1",
}

var badFiles = map[string]string{
	"":                          "hosts names no host",
	"# none\n":                  "hosts names no host",
	"a\r\n\r\nb slots=x":        `hosts:3: "x" is not a count`,
	"a:0":                       "hosts:1: ",
	"a -2":                      "not a count",
	"a 2.5":                     "not a count",
	"a:":                        "not a count",
	"a slots=":                  "not a count",
	"a:99999999999999999999999": "not a count",
	"a:65536\na":                "hosts:2: a has more slots",
	"a:2 slots=3":               "two counts",
	"a 2 3":                     "two counts",
	"a b":                       "one host a line",
	"a port=22":                 "not understood",
	"a,4":                       "is a number",
	"a:2:3":                     "[IPv6 address]:4",
	"-oProxyCommand=x":          "not a host name",
	"-l@a":                      "not a user name",
	"@a":                        "not a user name",
	"me@":                       "not a host name",
	"me@-a":                     "not a host name",
	"a;b":                       "not a host name",
	"fe80::1%$(x)":              "not a host",
	"me@a\nyou@a":               "same user",
	"n[1-3":                     "closing bracket",
	"n[3-1]":                    "rising range",
	"n[]":                       "rising range",
	"n[1-999999999999]":         "limit",
	"n[1-300][1-300]":           "limit",
	strings.Repeat("a", 254):    "longer than",
}

func TestFiles(t *testing.T) {
	for text, want := range goodFiles {
		var l List
		if err := l.AddFile("hosts", strings.NewReader(text)); err != nil || show(l.Hosts) != want {
			t.Errorf("%q: got %s, %v, want %s", text, show(l.Hosts), err, want)
		}
	}
	for text, want := range badFiles {
		if err := new(List).AddFile("hosts", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestAnEndlessFileIsRefused(t *testing.T) {
	if err := new(List).AddFile("hosts", endless{}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v", err)
	}
}

func TestFlag(t *testing.T) {
	var l List
	if err := l.AddFlag("a:4, me@b,n[1-2,7]:2,[::1]:3,a,"); err != nil || show(l.Hosts) != "a=5 me@b=1 n1=2 n2=2 n7=2 ::1=3" {
		t.Errorf("got %s, %v", show(l.Hosts), err)
	}
	for _, text := range []string{"", ",", "a b", "a,n[1"} {
		if new(List).AddFlag(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestNamesOfThisMachine(t *testing.T) {
	for h, want := range map[Host]bool{
		{Name: "localhost"}: true, {Name: "::1"}: true, {Name: "N1"}: true, {Name: "n1.example.org"}: true,
		{Name: "n1.example.com"}: false, {Name: "n10"}: false, {User: "me", Name: "localhost"}: false,
	} {
		if h.Is("n1.example.org") != want {
			t.Errorf("%s: want %v", h.Target(), want)
		}
	}
}

func TestPlace(t *testing.T) {
	hosts := []Host{{Slots: 2}, {Slots: 1}}
	for ranks, want := range map[int][]int{0: {0, 0, 1}, 1: {0}, 7: {0, 0, 1, 0, 0, 1, 0}} {
		if got, err := Place(hosts, ranks); err != nil || !slices.Equal(got, want) {
			t.Errorf("%d ranks: got %v, %v, want %v", ranks, got, err, want)
		}
	}
	if _, err := Place([]Host{{Slots: maxSlots}, {Slots: 1}}, 0); err == nil {
		t.Error("a job past the limit was placed")
	}
}

func allocation(job, nodes, tasks, cpus string) ([]Host, error) {
	env := map[string]string{"SLURM_JOB_ID": job, "SLURM_JOB_NODELIST": nodes, "SLURM_TASKS_PER_NODE": tasks, "SLURM_JOB_CPUS_PER_NODE": cpus}
	return Allocation(func(name string) string { return env[name] })
}

func TestAllocation(t *testing.T) {
	for env, want := range map[[4]string]string{
		{"5", "n[01-02],big", "2(x2),1", "8(x3)"}: "n01=2 n02=2 big=1",
		{"5", "n[1-2]", "1", "8,4"}:               "n1=8 n2=4",
		{"5", "n1", "", ""}:                       "n1=1",
		{"", "n1", "2", ""}:                       "",
	} {
		if hosts, err := allocation(env[0], env[1], env[2], env[3]); err != nil || show(hosts) != want {
			t.Errorf("%q: got %s, %v, want %s", env, show(hosts), err, want)
		}
	}
	if _, err := allocation("5", "n[1-2]", "2(x99999)", ""); err == nil {
		t.Error("counts that do not fit the nodes were accepted")
	}
}

func checkSafe(t *testing.T, hosts []Host) {
	t.Helper()
	for _, h := range hosts {
		if h.Slots < 1 || h.Slots > maxSlots || h.Name == "" || h.Name[0] == '-' || h.Target()[0] == '-' ||
			strings.ContainsAny(h.Target(), " \t\n\x00'\"`$;&|<>()[],\\") {
			t.Fatalf("accepted %+v", h)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, files := range []map[string]string{goodFiles, badFiles} {
		for text := range files {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		var l, again List
		if l.AddFile("hosts", strings.NewReader(text)) != nil {
			return
		}
		checkSafe(t, l.Hosts)
		var plain strings.Builder
		for _, h := range l.Hosts {
			fmt.Fprintln(&plain, h.Target(), h.Slots)
		}
		if err := again.AddFile("plain", strings.NewReader(plain.String())); err != nil || !slices.Equal(again.Hosts, l.Hosts) {
			t.Errorf("%s, written plainly, was read as %s, %v", show(l.Hosts), show(again.Hosts), err)
		}
	})
}

func FuzzAllocation(f *testing.F) {
	f.Add("n[01-03,07]", "2(x3),1")
	f.Add("a:2,[::1]", "1(x")
	f.Fuzz(func(t *testing.T, nodes, tasks string) {
		if hosts, err := allocation("1", nodes, tasks, ""); err == nil {
			checkSafe(t, hosts)
		}
	})
}
