"""The files that judge a change: the tests, and whatever decides how they run. Nothing here runs any of them."""
