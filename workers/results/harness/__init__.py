"""Find the test harness: the tests, and the files that decide how they run. Nothing here runs them."""
