// Package launcher is the gorun command: it places ranks on hosts, starts them,
// carries their output and signals, and decides how the job ended. It is not for
// programs to import; see docs/launcher.md for the command.
package launcher
