"""The record: all database models, and the only functions that change them."""
