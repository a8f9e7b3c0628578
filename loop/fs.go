package loop

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/loopscope/loopscope/internal/record"
)

// Each of these runs the function or method of package os with the same name on the thread pool,
// and then calls done on the loop. The context is as for [Loop.Work].

// OpenFile opens a file on the thread pool.
func (l *Loop) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode, done func(*os.File, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "open", func() (*os.File, error) { return os.OpenFile(name, flag, perm) }, done)
}

// CloseFile closes a file on the thread pool. If the job is cancelled, the file stays open.
func (l *Loop) CloseFile(ctx context.Context, f *os.File, done func(error)) (Job, error) {
	return l.FileWork(ctx, "close", f.Close, done)
}

// ReadAt fills p from an offset, on the thread pool. The caller must leave p alone until done is called.
func (l *Loop) ReadAt(ctx context.Context, f io.ReaderAt, p []byte, offset int64, done func(int, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "read", func() (int, error) { return f.ReadAt(p, offset) }, done)
}

// WriteAt writes a copy of p at an offset, on the thread pool.
func (l *Loop) WriteAt(ctx context.Context, f io.WriterAt, p []byte, offset int64, done func(int, error)) (Job, error) {
	return l.WriteAtRetained(ctx, f, bytes.Clone(p), offset, done)
}

// WriteAtRetained is [Loop.WriteAt] without the copy: p must not change until done is called.
func (l *Loop) WriteAtRetained(ctx context.Context, f io.WriterAt, p []byte, offset int64, done func(int, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "write", func() (int, error) { return f.WriteAt(p, offset) }, done)
}

// Sync flushes a file to its disk, on the thread pool.
func (l *Loop) Sync(ctx context.Context, f *os.File, done func(error)) (Job, error) {
	return l.FileWork(ctx, "sync", f.Sync, done)
}

// ReadFile reads a whole file on the thread pool.
func (l *Loop) ReadFile(ctx context.Context, name string, done func([]byte, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "readfile", func() ([]byte, error) { return os.ReadFile(name) }, done)
}

// WriteFile writes a copy of data as a whole file, on the thread pool.
func (l *Loop) WriteFile(ctx context.Context, name string, data []byte, perm fs.FileMode, done func(error)) (Job, error) {
	data = bytes.Clone(data)
	return l.FileWork(ctx, "writefile", func() error { return os.WriteFile(name, data, perm) }, done)
}

// Stat describes a file, on the thread pool.
func (l *Loop) Stat(ctx context.Context, name string, done func(fs.FileInfo, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "stat", func() (fs.FileInfo, error) { return os.Stat(name) }, done)
}

// ReadDir lists a directory on the thread pool.
func (l *Loop) ReadDir(ctx context.Context, name string, done func([]fs.DirEntry, error)) (Job, error) {
	return fetch(ctx, l, record.FS, "readdir", func() ([]fs.DirEntry, error) { return os.ReadDir(name) }, done)
}

// Mkdir makes a directory on the thread pool.
func (l *Loop) Mkdir(ctx context.Context, name string, perm fs.FileMode, done func(error)) (Job, error) {
	return l.FileWork(ctx, "mkdir", func() error { return os.Mkdir(name, perm) }, done)
}

// Rename moves a file on the thread pool.
func (l *Loop) Rename(ctx context.Context, from, to string, done func(error)) (Job, error) {
	return l.FileWork(ctx, "rename", func() error { return os.Rename(from, to) }, done)
}

// Remove removes a file or an empty directory, on the thread pool.
func (l *Loop) Remove(ctx context.Context, name string, done func(error)) (Job, error) {
	return l.FileWork(ctx, "remove", func() error { return os.Remove(name) }, done)
}

// FileWork is [Loop.Work] for any other file operation. The instrument counts it as one, and traces
// it under the name op.
func (l *Loop) FileWork(ctx context.Context, op string, work func() error, done func(error)) (Job, error) {
	if err := l.accepts(op, work != nil); err != nil {
		return Job{}, err
	}
	return l.submit(l.newJob(ctx, record.FS, op, work, done)), nil
}
