"""The `superagent` command line."""
