"""Find the test harness: the tests and what decides how they run. Read their reports. Nothing here runs them."""
