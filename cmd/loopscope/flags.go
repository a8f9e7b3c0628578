package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// flagsFromEnvironment sets each flag that was not given from its LOOPSCOPE_* variable. An
// empty variable counts as unset, unless that would widen the scope.
func flagsFromEnvironment(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "LOOPSCOPE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value, isSet := os.LookupEnv(name)
		if flag.Changed || !isSet || flag.Name == "help" || flag.Name == "version" {
			return
		}
		value = strings.TrimSpace(value)
		if value == "" && !narrowsScope(flag) {
			return
		}
		if failure := flags.Set(flag.Name, value); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
	})
	return err
}

func narrowsScope(flag *pflag.Flag) bool {
	switch flag.Value.(type) {
	case *pidList, *scopeList:
		return true
	}
	return false
}

// scopeList is a flag for names, apart by commas, without which the whole host is watched. It
// refuses a blank one, which is what an unset shell variable leaves.
type scopeList []string

func (s *scopeList) Type() string { return "names" }

func (s *scopeList) String() string { return strings.Join(*s, ",") }

func (s *scopeList) Set(text string) error {
	names, err := csv.NewReader(strings.NewReader(text)).Read()
	if errors.Is(err, io.EOF) || slices.ContainsFunc(names, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		return errors.New("a name is empty: give one, or leave the setting out to watch the whole host")
	}
	*s = append(*s, names...)
	return err
}

// duration is a flag for a positive duration, as people type one.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d == 0 {
		return "0"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if err != nil || value <= 0 {
		return errors.New("give a positive number with a unit, such as 100ms, 1.5s or 2m")
	}
	*d = duration(value)
	return nil
}

// pidList is a flag for process ids, apart by commas or by white space as pgrep prints them.
type pidList []int

func (p *pidList) Type() string { return "pids" }

func (p *pidList) String() string { return strings.Trim(fmt.Sprint([]int(*p)), "[]") }

func (p *pidList) Set(text string) error {
	fields := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(fields) == 0 {
		return errors.New("give a process id")
	}
	for _, field := range fields {
		pid, err := strconv.ParseInt(field, 10, 32)
		if err != nil || pid <= 0 {
			return errors.New("give a process id, a number above zero")
		}
		*p = append(*p, int(pid))
	}
	return nil
}
