// Package program finds the executable that the user named, and builds it if
// it is Go source.
package program
