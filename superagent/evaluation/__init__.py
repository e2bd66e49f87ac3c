"""Scores of the shipped parts on labelled data, for `superagent eval`."""
