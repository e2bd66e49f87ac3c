"""Turn a Task's files into a result: run the checks, review it, and hand it over as a branch or a pull request."""
