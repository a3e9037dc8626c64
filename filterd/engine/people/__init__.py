"""What is each person's own: their filter, and the privacy of their mail."""
