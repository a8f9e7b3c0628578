package loop

import (
	"context"
	"crypto/rand"
	"net/netip"

	"github.com/loopscope/loopscope/internal/record"
)

// LookupHost finds a host's addresses on the thread pool. Lookups can be slow, so they may hold only
// half of its threads. The end of ctx also ends a lookup that has begun.
func (l *Loop) LookupHost(ctx context.Context, host string, done func([]netip.Addr, error)) (Job, error) {
	return fetch(ctx, l, record.DNS, "lookup", func() ([]netip.Addr, error) {
		addrs, err := l.resolver.LookupNetIP(ctx, "ip", host)
		for i, addr := range addrs {
			addrs[i] = addr.Unmap()
		}
		return addrs, err
	}, done)
}

// LookupAddr finds an address's names, as [Loop.LookupHost] does the reverse.
func (l *Loop) LookupAddr(ctx context.Context, addr netip.Addr, done func([]string, error)) (Job, error) {
	return fetch(ctx, l, record.DNS, "reverse", func() ([]string, error) { return l.resolver.LookupAddr(ctx, addr.String()) }, done)
}

// Random fills p with secure random bytes on the thread pool. The caller must leave p alone until
// done is called.
func (l *Loop) Random(ctx context.Context, p []byte, done func(error)) (Job, error) {
	if err := l.accepts("random", done != nil); err != nil {
		return Job{}, err
	}
	return l.submit(l.newJob(ctx, record.Random, "random", func() error {
		_, err := rand.Read(p)
		return err
	}, done)), nil
}
