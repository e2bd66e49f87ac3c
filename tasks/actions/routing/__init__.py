"""Record an Event's way to a Task: arrivals, the Router's batches, Threads and Subscriptions."""
