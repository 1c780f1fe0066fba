"""The command line. `program` has the command tree, and most other modules one command each."""
