"""Channels turn the messages of outside services into Events, and perform Effects there.

Each kind registers a `Channel` subclass under the `superagent.channels` entry point.
"""
