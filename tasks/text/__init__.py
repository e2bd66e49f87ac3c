"""Text handling: cleaning, redaction, references, patterns and templates."""
