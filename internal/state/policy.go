package state

import (
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Policy holds a value for every field. Durations are milliseconds, Backoff is
// in hundredths, and 0 is off.
type Policy [NumFields]int64

// WindowFields are those that only window mode reads.
var WindowFields = []Field{
	WindowLength, MinCalls, FailureCount, ConsecutiveFailures, ConsecutiveFor, SlowPercent,
	Cooldown, JitterPercent, Backoff, MaxCooldown, Probes, ProbeSuccesses, ProbeLease, Ramp,
}

// Resolve lays each layer over the defaults, the last one highest. Unless a layer
// sets Adaptive, it is on where no layer sets any of the WindowFields.
func Resolve(layers ...Layer) Policy {
	var p Policy
	var all Layer
	for f := range NumFields {
		p[f] = specs[f].byDefault
	}
	for _, layer := range layers {
		all = all.Under(layer)
	}
	for f, value := range all.All() {
		p[f] = value
	}
	if !all.Has(Adaptive) && !slices.ContainsFunc(WindowFields, all.Has) {
		p[Adaptive] = 1
	}
	return p
}

// Layer returns the policy as a layer that sets everything.
func (p *Policy) Layer() Layer { return Layer{set: 1<<NumFields - 1, values: *p} }

// Mode returns "adaptive" or "window".
func (p *Policy) Mode() string {
	if p[Adaptive] != 0 {
		return "adaptive"
	}
	return "window"
}

// Ignores reports whether a field has no effect on decisions, because adaptive mode replaces it.
func (p *Policy) Ignores(f Field) bool { return p[Adaptive] != 0 && slices.Contains(WindowFields, f) }

// Layer is the part of a policy that one source sets. Layers are comparable.
type Layer struct {
	set    uint32
	values [NumFields]int64
}

// IsZero reports whether the layer sets nothing.
func (l Layer) IsZero() bool { return l.set == 0 }

// Has reports whether the layer sets f.
func (l Layer) Has(f Field) bool { return l.set&(1<<f) != 0 }

// All yields the fields that are set, in a fixed order.
func (l Layer) All() iter.Seq2[Field, int64] {
	return func(yield func(Field, int64) bool) {
		for f := range NumFields {
			if l.Has(f) && !yield(f, l.values[f]) {
				return
			}
		}
	}
}

// Set stores a value, if it is in the field's range.
func (l *Layer) Set(f Field, value int64) error {
	if err := f.check(value); err != nil {
		return err
	}
	l.set |= 1 << f
	l.values[f] = value
	return nil
}

// Under returns l with the values of top laid over it.
func (l Layer) Under(top Layer) Layer {
	for f, value := range top.All() {
		l.values[f] = value
	}
	l.set |= top.set
	return l
}

// Without returns l with the given fields unset.
func (l Layer) Without(fields ...Field) Layer {
	for _, f := range fields {
		l.set &^= 1 << f
		l.values[f] = 0
	}
	return l
}

// Only returns l with just the given fields.
func (l Layer) Only(fields ...Field) Layer {
	for f := range NumFields {
		if !slices.Contains(fields, f) {
			l = l.Without(f)
		}
	}
	return l
}

// ProcessFields are those that code sets for its own process, not for the fleet.
var ProcessFields = []Field{CallTimeout, MaxConcurrent, Shadow}

// Declaration returns what a process tells the service of the policy in its code.
// It includes shadow, so that the service can say when every caller is in shadow mode.
func (l Layer) Declaration() Layer { return l.Without(CallTimeout, MaxConcurrent) }

// String writes the layer as a person would type it, such as "min_calls=5 cooldown=10s".
func (l Layer) String() string {
	var pairs []string
	for f, value := range l.All() {
		pairs = append(pairs, f.String()+"="+f.Format(value))
	}
	return strings.Join(pairs, " ")
}

// Patch is a policy as someone wrote it: values to set and fields to clear.
type Patch struct {
	Set   Layer
	Clear []Field
}

// Apply returns l with the patch made.
func (p Patch) Apply(l Layer) Layer { return l.Without(p.Clear...).Under(p.Set) }

// Add reads one "name: value" pair as typed. The value "null" clears the field.
func (p *Patch) Add(name, text string) error {
	f, err := ParseField(name)
	if err != nil {
		return err
	}
	return p.add(f, text)
}

func (p *Patch) add(f Field, text string) error {
	if p.mentions(f) {
		return fmt.Errorf("%s is given twice", f)
	}
	if text == "null" {
		p.Clear = append(p.Clear, f)
		return nil
	}
	value, err := f.parse(text)
	if err != nil {
		return fmt.Errorf("%s: %w", f, err)
	}
	return p.Set.Set(f, value)
}

func (p *Patch) mentions(f Field) bool { return p.Set.Has(f) || slices.Contains(p.Clear, f) }
