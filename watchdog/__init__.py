"""The Watchdog: it finds stuck Tasks from outside their Workers, intervenes, and raises Alarms about the platform."""
