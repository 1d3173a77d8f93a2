package remote

import (
	"errors"
	"strings"
	"unicode"
)

// Srun returns the command that starts a shell on a node of the allocation.
func Srun(node string) []string {
	return []string{
		"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--nodelist=" + node,
		"--overlap", "--whole", "--cpu-bind=none", // all of the allocation's cores there, for the agent to share out
		"--mpi=none", "--quiet", "--job-name=gorun",
		"--input=all", "--unbuffered", // or output is held until a newline
		"sh",
	}
}

// SplitCommand cuts text into words as a shell does, with quotes and
// backslashes but no expansion.
func SplitCommand(text string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	started, escaped := false, false
	for _, c := range text + " " {
		switch {
		case escaped:
			if quote == '"' && !strings.ContainsRune("\"\\$`", c) {
				word.WriteByte('\\')
			}
			word.WriteRune(c)
			escaped = false
		case c == '\\' && quote != '\'':
			started, escaped = true, true
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			started, quote = true, c
		case quote != 0 || !unicode.IsSpace(c):
			started = true
			word.WriteRune(c)
		case started:
			words, started = append(words, word.String()), false
			word.Reset()
		}
	}
	if started {
		return nil, errors.New("the command ends inside a quote or with a backslash")
	}
	if len(words) == 0 {
		return nil, errors.New("the command is empty")
	}
	return words, nil
}

// quote makes text one word for sh.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
