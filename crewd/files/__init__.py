"""Files and folders: where crewd keeps them, and how it reads, writes and deletes them."""
