// Package agent runs a job's ranks on one host. On the launcher's own host it
// is part of the launcher's process, and elsewhere package remote serves it.
package agent
