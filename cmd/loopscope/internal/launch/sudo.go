package launch

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// Caller is the user who called sudo.
type Caller struct {
	syscall.Credential
	environment []string
}

// SudoCaller returns the user on whose behalf this process is root, or nil if there is none.
func SudoCaller() (*Caller, error) {
	id := os.Getenv("SUDO_UID")
	if os.Geteuid() != 0 || id == "" || id == "0" {
		return nil, nil
	}
	uid, uidErr := strconv.ParseUint(id, 10, 32)
	gid, gidErr := strconv.ParseUint(os.Getenv("SUDO_GID"), 10, 32)
	if errors.Join(uidErr, gidErr) != nil {
		return nil, fmt.Errorf("SUDO_UID and SUDO_GID are not both numbers: unset them to run as root")
	}
	caller := &Caller{Credential: syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}

	account, err := user.LookupId(id)
	if err != nil { // a user from a directory service, who keeps only their main group
		name := os.Getenv("SUDO_USER")
		caller.environment = []string{"USER=" + name, "LOGNAME=" + name, "HOME=" + os.Getenv("SUDO_HOME")}
		return caller, nil
	}
	caller.environment = []string{"USER=" + account.Username, "LOGNAME=" + account.Username, "HOME=" + account.HomeDir}
	groups, _ := account.GroupIds()
	for _, group := range groups {
		if gid, err := strconv.ParseUint(group, 10, 32); err == nil {
			caller.Groups = append(caller.Groups, uint32(gid))
		}
	}
	return caller, nil
}
