// Package examples only holds the test of the programs in its directories. Each of them says
// at its top how to run it, and checks its own answer.
package examples
