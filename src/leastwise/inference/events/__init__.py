"""What an event study adds to its regression."""
