"""What the spamd and HTTP doors both read from a client of rspamd."""
