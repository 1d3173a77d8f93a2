package proc

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// From the kernel's include/linux/sched.h.
const (
	flagExiting  = 0x004
	flagDumpCore = 0x200
	flagSignaled = 0x400
)

// stat is a part of /proc/PID/stat; see proc_pid_stat(5).
type stat struct {
	dead    bool
	stopped bool
	inExec  bool // it has new memory, and no program there yet
	group   int
	flags   uint64
	pending uint64 // signals
}

// readStat describes a process that does not exist as dead.
func readStat(pid int) stat {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The name, field 2, may hold spaces and brackets.
	fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:]))
	if len(fields) < 29 {
		return stat{dead: true}
	}
	field := func(n int) string { return fields[n-3] }
	// A zombie with threads is only the first thread of a process that is not dead yet.
	s := stat{dead: (field(3) == "Z" || field(3) == "X") && field(20) == "1"}
	s.stopped = field(3) == "T" || field(3) == "t"
	s.inExec = field(23) != "0" && field(26) == "0"
	s.group, _ = strconv.Atoi(field(5))
	s.flags, _ = strconv.ParseUint(field(9), 10, 64)
	s.pending, _ = strconv.ParseUint(field(31), 10, 64)
	return s
}

// carries reports whether a process has entry in its environment. That cannot be
// told of one in the middle of an exec.
func carries(pid int, entry string) (has, known bool) {
	path := "/proc/" + strconv.Itoa(pid) + "/environ"
	environ, err := os.ReadFile(path)
	if err == nil && len(environ) == 0 {
		if readStat(pid).inExec {
			return false, false
		}
		environ, _ = os.ReadFile(path)
	}
	return strings.Contains("\x00"+string(environ), "\x00"+entry+"\x00"), true
}

// Stopped reports whether a signal or a debugger holds a process.
func Stopped(pid int) bool { return readStat(pid).stopped }

// Dying reports whether a process has ended or has begun to. Others can see the
// effects of that well before its parent is told.
func Dying(pid int) bool {
	s := readStat(pid)
	return s.dead || s.flags&(flagExiting|flagDumpCore|flagSignaled) != 0 || s.pending&(1<<(syscall.SIGKILL-1)) != 0
}
