"""The socket, and the methods that it serves."""
