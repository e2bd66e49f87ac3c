"""Record how an Event reaches a Task: arrivals, the Router's batches, Threads and Subscriptions."""
