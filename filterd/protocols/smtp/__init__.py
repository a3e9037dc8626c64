"""The SMTP and LMTP door, which passes each message on before it answers."""
