goal: is_leap is wrong for some centuries. Fix it.
checks: [python3 -B check.py]
