"""The next hop, where the SMTP door sends mail: another server, or a Maildir."""
