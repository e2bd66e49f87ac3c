"""The Worker's bare git repositories, through which code enters and leaves."""
