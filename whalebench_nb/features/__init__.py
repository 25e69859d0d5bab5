"""Front ends: from audio at 250 Hz to what a network sees."""
