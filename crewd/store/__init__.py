"""What crewd remembers between runs."""
