"""The Router: hears every Event, keeps Threads, and decides what deserves work or a word."""
