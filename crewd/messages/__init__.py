"""What crewd says to people: errors, durations, sizes and safely printed names."""
