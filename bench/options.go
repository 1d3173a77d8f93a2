package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun/gorun/bench/internal/loop"
)

type options struct {
	rows, inputs, memories, contestants []string
	with                                []string
	sizes, ranks                        []int
	maxRanks, rounds                    int
	rowTime, patience, cutoff           time.Duration
	bin, peers                          string
	load, json, markdown, svg           string
	brief                               bool
}

const mostRanks = 4096

func parseOptions(args []string, stderr io.Writer) (*options, error) {
	o := &options{}
	f := flag.NewFlagSet("bench", flag.ContinueOnError)
	f.SetOutput(stderr)
	choose(f, &o.rows, "rows", "what to measure", groupNames())
	choose(f, &o.inputs, "input", "whether the input is written anew before each call", []string{"kept", "rewritten"})
	choose(f, &o.memories, "memory", "where gorun's buffers come from", []string{"ordinary", "alloc"})
	choose(f, &o.contestants, "contestants", "who takes part (openmpi runs over ob1 and over UCX; bare shows the limits)",
		[]string{gorun, openMPI, mpich, bare})
	f.Func("with", "a further contestant, `'NAME BASE [worker=FILE] [launcher=FILE] [VARIABLE=VALUE ...]'`, "+
		"where BASE is gorun, openmpi or mpich; may be repeated", func(s string) error {
		o.with = append(o.with, s)
		return nil
	})
	f.Func("sizes", "a `list` of bytes, as in 8,64K,1M (default: each row's own)", func(s string) (err error) {
		o.sizes, err = parseList(s, parseSize)
		return err
	})
	f.Func("ranks", "a `list` of job sizes for the collectives (default 2,4,8,16, as far as there are CPUs)", func(s string) (err error) {
		o.ranks, err = parseList(s, parseRanks)
		return err
	})
	f.IntVar(&o.maxRanks, "max-ranks", 256, "leave out the rows with more ranks than this")
	f.IntVar(&o.rounds, "rounds", 3, "how often each contestant runs each row")
	f.DurationVar(&o.rowTime, "time", 10*time.Millisecond, "for how long a row repeats its call in a round")
	f.DurationVar(&o.patience, "patience", 150*time.Millisecond, "a contestant skips enough of a row's rounds to spend about this long on it")
	f.DurationVar(&o.cutoff, "cutoff", 15*time.Second, "end a job that prints no result for this long")
	f.StringVar(&o.bin, "bin", "", "the `directory` of gorun, worker, twin-openmpi and twin-mpich (default: this program's)")
	f.StringVar(&o.peers, "peers", "", "the `directory` of the prefixes openmpi and mpich (default: gorun-dev in the user's cache)")
	f.StringVar(&o.load, "load", "", "report the results saved in this `file`, and measure nothing")
	f.StringVar(&o.json, "json", "", "save the results in this `file`, after each job")
	f.StringVar(&o.markdown, "markdown", "", "write the tables to this `file` too")
	f.StringVar(&o.svg, "svg", "", "draw the ratios in this `file`")
	f.BoolVar(&o.brief, "brief", false, "give only the ratios for the rows that sweep over sizes")
	if err := f.Parse(args); err != nil {
		return nil, err
	}
	switch {
	case f.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q; -help lists the flags", f.Arg(0))
	case o.rounds < 1:
		return nil, errors.New("-rounds must be at least 1")
	case o.rowTime < time.Millisecond || o.rowTime > loop.MaxBudget/longRow:
		return nil, fmt.Errorf("-time must be between 1ms and %v", loop.MaxBudget/longRow)
	case o.cutoff <= longRow*o.rowTime:
		return nil, fmt.Errorf("-cutoff must be more than %d times -time", longRow)
	}
	o.rowTime = o.rowTime.Truncate(time.Microsecond)
	return o, o.findDirectories()
}

func (o *options) findDirectories() error {
	if o.bin == "" {
		self, err := os.Executable()
		if err != nil {
			return fmt.Errorf("give -bin: %w", err)
		}
		o.bin = filepath.Dir(self)
	}
	if o.peers == "" {
		// Without a cache directory the peers are reported missing, if they are wanted.
		cache, _ := os.UserCacheDir()
		o.peers = filepath.Join(cache, "gorun-dev")
	}
	return nil
}

// choose defines a flag that picks some of all. A name after a minus sign is taken away from all.
func choose(f *flag.FlagSet, chosen *[]string, name, usage string, all []string) {
	*chosen = all
	f.Func(name, usage+": a `list` from "+strings.Join(all, ",")+" (default: all; -NAME leaves one out)", func(s string) error {
		var take, leave []string
		for _, word := range words(s) {
			bare, minus := strings.CutPrefix(word, "-")
			switch {
			case !slices.Contains(all, bare):
				return fmt.Errorf("%q is none of %s", bare, strings.Join(all, ", "))
			case minus:
				leave = append(leave, bare)
			default:
				take = append(take, bare)
			}
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(name string) bool {
			return slices.Contains(leave, name) || (take != nil && !slices.Contains(take, name))
		})
		return nil
	})
}

func words(s string) []string { return strings.Fields(strings.ReplaceAll(s, ",", " ")) }

func parseList(s string, parse func(string) (int, error)) ([]int, error) {
	var list []int
	for _, word := range words(s) {
		n, err := parse(word)
		if err != nil {
			return nil, err
		}
		list = append(list, n)
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}

func parseRanks(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n < 2 || n > mostRanks {
		return 0, fmt.Errorf("%q is not a number from 2 to %d", s, mostRanks)
	}
	return n, nil
}

func parseSize(s string) (int, error) {
	digits, unit := s, 1
	if rest, ok := strings.CutSuffix(s, "K"); ok {
		digits, unit = rest, kib
	} else if rest, ok := strings.CutSuffix(s, "M"); ok {
		digits, unit = rest, mib
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > loop.MaxBytes/unit || n*unit%4 != 0 {
		return 0, fmt.Errorf("%q is not a size such as 8, 64K or 1M: a multiple of 4 bytes, up to %s", s, formatSize(loop.MaxBytes))
	}
	return n * unit, nil
}
