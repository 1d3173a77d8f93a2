package control

import "time"

// Job is what the user asked gorun for.
type Job struct {
	Command   []string // the program and its arguments
	Ranks     int      // 0 fills every slot
	Hosts     []string // each a value of -H
	HostFiles []string
	Export    []string // NAME or NAME=VALUE
	SSH       string   // empty for the default
	Timeout   time.Duration
	Stall     time.Duration // 0 for no report
	Trace     string        // a file
	Stats     bool
	TagOutput bool
	NoBind    bool
	KeepGoing bool
	DryRun    bool
}

// Exit statuses of gorun's own, as the shell and timeout(1) have them.
const (
	StatusFailed    = 1
	StatusUsage     = 2
	StatusTimeout   = 124
	StatusCannotRun = 126
	StatusNotFound  = 127
	StatusSignal    = 128 // plus the signal's number
)

// CommandLine is gorun's arguments, without its own name.
type CommandLine []string
