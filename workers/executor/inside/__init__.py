"""What runs within a sandbox. It is mounted there alone, so it imports nothing from outside this folder."""
