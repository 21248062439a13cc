// Package state is the domain of a circuit breaker: names, policy, the rolling
// window, the trip rules, the state machine and adaptive mode's controller.
//
// It is pure: time and randomness are arguments, and every time or duration is
// a count of milliseconds. [Circuit] runs inside each client as its local
// circuit. [Fleet] is what the store decodes a breaker into. Only the Lua
// scripts change a fleet.
package state
