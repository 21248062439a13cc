// Package state is the domain of a circuit breaker: names, policy, the rolling
// window, the trip rules and the state machine.
//
// It is pure: time and randomness are arguments, and every time or duration is
// a count of milliseconds. [Circuit] runs inside each client as its local
// circuit. [Fleet] adds members and overrides; it is what the store decodes a
// breaker into, and the reference that the Lua scripts are tested against.
package state
