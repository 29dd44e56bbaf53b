"""The batch work of the `features` command."""
