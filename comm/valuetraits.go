package comm

import (
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

// traits are what a type means to msgpack.
type traits struct {
	flaw   error // why no value of it arrives whole, or nil
	open   bool  // it is recursive or has interfaces, so each value needs a look
	narrow bool  // it has integers other than int and int64

	sent []int                   // the fields of a struct that travel
	keys map[string]reflect.Type // their names on the way, with those of inlined structs
}

var knownTraits sync.Map // reflect.Type → *traits

func traitsOf(t reflect.Type) *traits {
	if known, ok := knownTraits.Load(t); ok {
		found, _ := known.(*traits)
		return found
	}
	s := survey{inside: map[reflect.Type]bool{}}
	if s.flaw = s.visit(t); s.flaw == nil && t.Kind() == reflect.Struct && !encodesItself(t) {
		s.sent, s.keys, _ = fieldsOf(t, nil)
	}
	knownTraits.Store(t, &s.traits)
	return &s.traits
}

// survey finds the traits of a type from all the types in it.
type survey struct {
	traits
	inside map[reflect.Type]bool // true while a type is being visited, and false afterwards
}

func (s *survey) visit(t reflect.Type) error {
	if inside, seen := s.inside[t]; seen {
		s.open = s.open || inside
		return nil
	}
	s.inside[t] = true
	defer func() { s.inside[t] = false }()

	switch kind := t.Kind(); {
	case kind == reflect.Interface:
		s.open = s.open || t != reflect.TypeFor[error]()
	case kind == reflect.Pointer && t.Elem() != t:
		return s.visit(t.Elem())
	case encodesItself(t):
		return checkOwnCodec(t)
	case kind == reflect.Slice || kind == reflect.Array:
		if t.Elem().Kind() != reflect.Uint8 {
			return s.visit(t.Elem())
		}
	case kind == reflect.Map:
		if err := s.visit(t.Key()); err != nil {
			return err
		}
		return s.visit(t.Elem())
	case kind == reflect.Struct:
		sent, _, err := fieldsOf(t, nil)
		for i := 0; i < len(sent) && err == nil; i++ {
			if err = s.visit(t.Field(sent[i]).Type); err != nil {
				err = fmt.Errorf("field %s: %w", t.Field(sent[i]).Name, err)
			}
		}
		return err
	case kind >= reflect.Int && kind <= reflect.Uint64:
		s.narrow = s.narrow || kind != reflect.Int && kind != reflect.Int64
	case kind != reflect.Bool && kind != reflect.Float32 && kind != reflect.Float64 && kind != reflect.String:
		return fmt.Errorf("msgpack has no encoding for %v", t)
	}
	return nil
}

// fieldsOf follows msgpack's rules for a struct, which is embedded in those of outer, and
// reports a field that they would drop.
func fieldsOf(t reflect.Type, outer []reflect.Type) (sent []int, keys map[string]reflect.Type, err error) {
	if slices.Contains(outer, t) {
		return nil, nil, fmt.Errorf("%v embeds itself; give the field a name", t)
	}
	keys = map[string]reflect.Type{}
	for i := range t.NumField() {
		f := t.Field(i)
		name, options := tagOf(f)
		if name == "-" || f.Name == "_" || !f.IsExported() && f.Type.Size() == 0 {
			continue
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct && !encodesItself(inner)
		if !f.IsExported() && (!embedded || inner != f.Type) {
			return nil, nil, fmt.Errorf("the unexported field %s of %v would be lost; export it, or tag it `msgpack:\"-\"`", f.Name, t)
		}

		added := map[string]reflect.Type{name: f.Type}
		if embedded && !slices.Contains(options, "noinline") {
			_, inlined, err := fieldsOf(inner, append(outer, t))
			if err != nil {
				return nil, nil, err
			}
			if commonKey(keys, inlined) == "" || slices.Contains(options, "inline") {
				added = inlined
			}
		}
		if key := commonKey(keys, added); key != "" {
			return nil, nil, fmt.Errorf("%v has two fields named %s, and one would be lost; rename it with a `msgpack` tag", t, key)
		}
		maps.Copy(keys, added)
		sent = append(sent, i)
	}
	return sent, keys, nil
}

func tagOf(f reflect.StructField) (name string, options []string) {
	words := strings.Split(f.Tag.Get("msgpack"), ",")
	if words[0] == "" {
		words[0] = f.Name
	}
	return words[0], words[1:]
}

func commonKey(a, b map[string]reflect.Type) string {
	for key := range a {
		if b[key] != nil {
			return key
		}
	}
	return ""
}

// codecs are the ways in which a type can encode itself, in msgpack's order of preference. The
// methods are looked up by constant names, which lets the linker drop all others.
var codecs = [...]struct {
	encoder, decoder reflect.Type
	method           func(t reflect.Type) (reflect.Method, bool)
}{
	{
		reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.CustomDecoder](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("EncodeMsgpack") },
	},
	{
		reflect.TypeFor[msgpack.Marshaler](), reflect.TypeFor[msgpack.Unmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalMsgpack") },
	},
	{
		reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.BinaryUnmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalBinary") },
	},
	{
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
		func(t reflect.Type) (reflect.Method, bool) { return t.MethodByName("MarshalText") },
	},
}

// codecOf returns the index in codecs of the way in which t encodes itself, or -1.
func codecOf(t reflect.Type) int {
	for i, codec := range codecs {
		if reflect.PointerTo(t).Implements(codec.encoder) {
			return i
		}
	}
	return -1
}

func encodesItself(t reflect.Type) bool { return codecOf(t) >= 0 }

// checkOwnCodec makes sure that a type which encodes itself can be decoded, and that the method
// is not an embedded field's, which knows nothing of the other fields.
func checkOwnCodec(t reflect.Type) error {
	codec, decodes := codecs[codecOf(t)], false
	for _, other := range codecs {
		decodes = decodes || reflect.PointerTo(t).Implements(other.decoder)
	}
	if !decodes {
		return fmt.Errorf("%v is a %v, but no %v", t, codec.encoder, codec.decoder)
	}
	if t.Kind() != reflect.Struct || t.NumField() == 1 {
		return nil
	}
	for _, receiver := range []reflect.Type{t, reflect.PointerTo(t)} {
		if method, ok := codec.method(receiver); ok && inSource(method) {
			return nil
		}
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(codec.encoder) || reflect.PointerTo(f.Type).Implements(codec.encoder)) {
			return fmt.Errorf("%v would be encoded as its embedded %v alone; give that field a name", t, f.Type)
		}
	}
	return nil
}

// inSource reports whether a method was written out, and not promoted by the compiler.
func inSource(method reflect.Method) bool {
	entry := method.Func.Pointer()
	file, _ := runtime.FuncForPC(entry).FileLine(entry)
	return file != "<autogenerated>"
}
