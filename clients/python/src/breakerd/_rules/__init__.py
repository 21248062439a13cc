"""The rules of a client, as docs/protocol.md states them, with no clock, lock or I/O.

Each module follows the Go file of the same name, in internal/state or pkg/client/internal/core,
and is held to the same traces. Times are whole milliseconds, on a steady clock that starts above 0.
"""
