"""What an admin does to the store: back it up, erase an address, list and roll back lessons, and search."""
