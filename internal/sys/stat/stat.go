// Package stat says what is at a path. What cannot be looked at counts as not there.
package stat

import "os"

// Exists reports whether a path leads to anything. A broken link does not.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// IsEntry is [Exists], but also holds for a broken link.
func IsEntry(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsLink reports whether the path's last name is a symbolic link.
func IsLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&os.ModeSymlink != 0
}

// IsFile reports whether a path leads to a regular file.
func IsFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// IsFolder reports whether a path leads to a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsSame reports whether two paths lead to one file or folder.
func IsSame(one, other string) bool {
	x, errX := os.Stat(one)
	y, errY := os.Stat(other)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
