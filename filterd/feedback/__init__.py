"""What brings corrections in: Dovecot's spool, forwarded reports and sent mail."""
