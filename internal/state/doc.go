// Package state is the vocabulary of a circuit breaker: names, policy, what a
// client reports and is told, and a fleet's breaker as the store holds it.
//
// It is pure, and every time or duration is a count of milliseconds. It holds
// no rule by which a circuit opens or closes: those are in scripts/lua alone.
package state
