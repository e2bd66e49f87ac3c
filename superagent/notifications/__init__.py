"""Decide whether, when and how people are told, and deliver Effects."""
