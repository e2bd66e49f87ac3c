"""The watching: the room for what judges running Tasks from outside their Workers."""
