"""Users, their access levels, logins, API tokens and linked accounts."""
