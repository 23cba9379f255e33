"""Excel and OpenDocument sheets."""
