"""What a report says, as listings and plain data, and how a terminal shows it."""
