"""The command line: each command parses, calls one flow or task, and prints. Heavy imports wait until then."""
