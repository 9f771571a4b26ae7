// Package release tests what a user is given: the module and the archives.
package release
