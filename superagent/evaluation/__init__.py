"""Score thread matching and the Watchdog on labelled data, for `superagent eval`."""
